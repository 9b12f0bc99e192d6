/* The harness's worker: one seat that plays both roles, and a clock that only the test moves. */
#include "worker/harness/harness.h"

#include "shared/config/setting.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/connection/endpoint.h"
#include "worker/loop/turn.h"
#include "worker/module/module.h"
#include "worker/move/saved.h"
#include "worker/task/task.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define MODULE_PREFIX "settings."

enum { BUDGET_NS = 1000000 };

problem harness_trouble;

static config *settings_in_use;
static module_init *running_init;
static uint64_t simulated_ms = 1000000;

static uint64_t simulated_clock(void) {
    return simulated_ms * 1000000;
}

static uint64_t simulated_rough_clock(void) {
    return simulated_ms;
}

static bool harness_has_work(void) {
    return turn_has_work() || wheel_next() <= simulated_ms;
}

bool harness_skip(uint64_t limit) {
    if (simulated_ms >= limit) return false;
    simulated_ms = MAX(simulated_ms, MIN(wheel_next(), limit));
    turn_tick();
    return true;
}

/* A task that waits makes time pass. */
static void harness_step(void) {
    if (!harness_has_work()) harness_skip(wheel_next());
    turn_run(BUDGET_NS);
}

void harness_settle(void) {
    do turn_run(BUDGET_NS);
    while (client_deliver_all() || harness_has_work());
}

void ferry_harness_advance(uint64_t duration) {
    harness_settle();
    for (uint64_t end = turn_after(duration); harness_skip(end);) harness_settle();
}

const char *ferry_harness_error(void) {
    return harness_trouble.text;
}

static int harness_apply(config *c, const char *line) {
    ferry_str key = {line, strcspn(line, "=")};
    const char *value = line + key.len + (line[key.len] != 0);
    if (strncmp(line, MODULE_PREFIX, strlen(MODULE_PREFIX)) == 0) {
        key = text_after(key, strlen(MODULE_PREFIX));
        *config_add_module_setting(c->modules) = (module_setting){
            must_copy(key.ptr, key.len), must_format("%s", value), must_format("harness")};
        return 0;
    }
    const setting *s = setting_find(key);
    if (!s || setting_is_string(s))
        return problem_set(&harness_trouble, "the harness has no setting \"%.*s\"", TEXT_ARGS(key));
    return setting_parse(s, value, setting_number(s, c), &harness_trouble);
}

static module_init *find_given(size_t index, ferry_module *m, void *arg) {
    return *(module_init **)arg;
}

static int harness_register(module_init *init, problem *p) {
    return module_register_all(self.config, find_given, &init, p) ||
           endpoint_resolve_all(self.config, p);
}

int ferry_harness_start(module_init *init, const char *const *lines) {
    static const turn_driver driver = {simulated_clock, simulated_rough_clock, harness_step};
    MUST(!settings_in_use);
    harness_trouble.text[0] = 0;
    config *c = settings_in_use = config_new();
    config_add_module(c)->name = must_format("under-test");
    for (; lines && *lines; lines++) harness_apply(c, *lines);
    c->task_workers = MIN(c->task_workers, 1); /* there is nobody else to wake */

    int memory = segment_create(segment_plan(c));
    MUST(memory >= 0 && segment_map(&self.segment, segment_plan(c), memory) == 0);
    close(memory);
    self = (identity){.role = FERRY_IO_WORKER,
                      .generation = 1,
                      .config = c,
                      .segment = self.segment,
                      .seat = segment_seat(&self.segment, 0)};
    turn_init(&driver);
    lone_bus_start();
    promise_start();
    submit_start();
    runner_start();
    bus_start();
    bus_join();
    outbox_start(&lone_courier);
    if (harness_trouble.text[0] || harness_register(init, &harness_trouble) ||
        module_start_all(&harness_trouble))
        return FERRY_EFAILED;
    running_init = init;
    actor_start_singletons();
    harness_settle();
    return 0;
}

void ferry_harness_stop(void) {
    static seat no_seat;
    if (!settings_in_use) return;
    LIST_EACH(conn, c, &conn_all, link) conn_abort(c);
    harness_settle();
    future_cancel_all();
    harness_settle();
    if (running_init) module_stop_all();
    client_free_all();
    lent_forget();
    submit_stop();
    outbox_stop();
    bus_stop();
    lone_bus_stop();
    registry_free();
    segment_unmap(&self.segment);
    config_free(settings_in_use);
    self = (identity){.seat = &no_seat};
    settings_in_use = NULL;
    running_init = NULL;
}

static conn *harness_move(conn *c, const catalog *target, bool force) {
    plan p;
    problem why = {0};
    ferry_out saved = {0};
    conn *heir = NULL;
    plan_outcome outcome = plan_make(&p, c, target, &why);
    if (outcome == PLAN_MOVES || (outcome == PLAN_LOSES && force)) {
        why.text[0] = 0;
        if (c->pins) problem_set(&why, "a connection is held by a pending call or future");
        if (!c->pins && !saved_write(&saved, c, &p, &why)) {
            ferry_in in = reader_over(ferry_out_bytes(&saved));
            heir =
                saved_read(&in, conn_has_socket(c) ? client_make_heir : no_transport_conn, c, &why);
        }
    }
    if (!heir && outcome != PLAN_STAYS) problem_set(&harness_trouble, "%s", why.text);
    writer_free(&saved);
    return heir;
}

typedef struct succession {
    conn *old, *heir;
} succession;

/* Either all connections that do not stay are moved, or none is. */
static void harness_move_all(bool force) {
    catalog target;
    ferry_out packed = {0};
    catalog_pack(&packed);
    catalog_unpack(&target, ferry_unpack(ferry_out_bytes(&packed)));
    size_t count = 0;
    succession *all = must_alloc(conn_count() * sizeof *all);
    LIST_EACH(conn, c, &conn_all, link) all[count++].old = c;
    for (size_t i = 0; i < count; i++) all[i].heir = harness_move(all[i].old, &target, force);

    bool failed = harness_trouble.text[0];
    for (succession *s = all; s != all + count; s++) {
        if (!s->heir) continue;
        if (!failed && conn_has_socket(s->heir)) client_switch_to(s->heir);
        if (!failed) conn_freeze(s->old);
        conn_discard(failed ? s->heir : s->old);
        if (!failed) saved_revive(s->heir);
    }
    free(all);
    catalog_fini(&target);
    writer_free(&packed);
}

int ferry_harness_reload(module_init *init, bool force) {
    harness_settle();
    harness_trouble.text[0] = 0;
    module_stop_all();
    self.generation++;
    if (!harness_register(init, &harness_trouble) && !module_start_all(&harness_trouble))
        harness_move_all(force);

    bool failed = harness_trouble.text[0];
    if (failed) {
        problem ignored = {0};
        self.generation--;
        MUST(!harness_register(running_init, &ignored) && !module_start_all(&ignored));
    } else {
        running_init = init;
        actor_start_singletons();
    }
    harness_settle();
    return failed ? FERRY_EFAILED : 0;
}
