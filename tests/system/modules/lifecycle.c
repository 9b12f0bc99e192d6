/* Logs each step of a worker's life, and raises the fault that the settings name for it. */
#include "testing.h"

static ferry_str on_start[FERRY_TASK_WORKER + 1], crash_gate;

static const char *role_name(ferry_role role) {
    return role == FERRY_IO_WORKER ? "io" : "task";
}

static void crash_once_open(void *arg) {
    if (gate_is_open(crash_gate)) fault_segv();
    ferry_schedule(10, crash_once_open, NULL);
}

static int start_first(ferry_role role, void *module) {
    ferry_log(FERRY_INFO, "hook: start first %s", role_name(role));
    if (crash_gate.len && role == FERRY_IO_WORKER) ferry_schedule(10, crash_once_open, NULL);
    return fault_raise(on_start[role]) ? ferry_module_fail(module, "no database at start") : 0;
}

static int start_second(ferry_role role, void *arg) {
    ferry_log(FERRY_INFO, "hook: start second %s", role_name(ferry_worker_role()));
    return 0;
}

static void stop(ferry_role role, void *name) {
    ferry_log(FERRY_INFO, "hook: stop %s %s", (const char *)name, role_name(role));
}

FERRY_MODULE(m) {
    on_start[FERRY_IO_WORKER] = ferry_cstr(ferry_setting(m, "on_start", ""));
    on_start[FERRY_TASK_WORKER] = ferry_cstr(ferry_setting(m, "on_task_start", ""));
    crash_gate = ferry_cstr(ferry_setting(m, "crash_gate", ""));
    if (fault_raise(ferry_cstr(ferry_setting(m, "on_init", ""))))
        return ferry_module_fail(m, "no licence at init");
    ferry_str register_gate = ferry_cstr(ferry_setting(m, "register_gate", ""));
    if (register_gate.len && gate_is_open(register_gate)) ferry_counter(m, "extra", "A latecomer");
    ferry_on_start(m, start_first, m);
    ferry_on_start(m, start_second, NULL);
    ferry_on_stop(m, stop, "first");
    return ferry_on_stop(m, stop, "second");
}
