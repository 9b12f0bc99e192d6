/* Takes a snapshot, and has a child register its modules. */
#include "master/supervise/check.h"

#include "master/config/load.h"
#include "master/master.h"
#include "master/supervise/spawn.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

static problem trouble;
static bool passed;

static void checker_said(message *m, void *arg) {
    passed = m && m->type == MESSAGE_READY;
    if (m && !passed) {
        char *reason = reader_copy_string(&m->body);
        problem_set(&trouble, "%s", reason);
        free(reason);
    }
    channel_pause(*(channel **)arg);
    uv_stop(master.loop);
}

static void checker_late(uv_timer_t *timer) {
    problem_set(&trouble, "the modules did not finish registering within start_timeout");
    uv_stop(master.loop);
}

static void check_modules(const snapshot *s) {
    static uv_timer_t deadline;
    static channel *control;
    launch orders = {
        .role = LAUNCH_CHECK, .segment = -1, .commons = -1, .master_bell = -1, .inbox = -1};
    pid_t pid = spawn_worker(s, orders, &control, checker_said, &control, &trouble);
    if (pid < 0) return;
    master_timer_start(&deadline, checker_late, s->config->start_timeout);
    uv_run(master.loop, UV_RUN_DEFAULT);

    int status = 0;
    if (!master_timer_running(&deadline)) kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (!passed) problem_set(&trouble, "loading the modules %s", spawn_describe_end(status));
}

static void check_report(const config *c) {
    printf("ok: %zu module%s, %zu listener%s\n", c->module_count, c->module_count == 1 ? "" : "s",
           c->listener_count, c->listener_count == 1 ? "" : "s");
}

int check_run(char *const *flags) {
    if (master_init(NULL, flags)) return EXIT_FAILURE;
    config *c = config_load(flags, &trouble);
    snapshot *s = c ? snapshot_take(c, &trouble) : NULL;
    /* Modules may be checked by themselves, but a file has to be one that `run` would take. */
    if (s && !(c->file && config_require_listener(c, &trouble))) check_modules(s);
    if (s && passed)
        check_report(c);
    else
        fprintf(stderr, "ferry: %s\n", trouble.text);
    snapshot_release(s);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
