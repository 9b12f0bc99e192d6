/* The master's tick. Durations are counted in ticks and not read off a clock, so a machine that was
 * paused finds nobody late. It ticks slowly while every worker waits. */
#include "master/supervise/watchdog.h"

#include "master/broker/broker.h"
#include "master/master.h"
#include "master/reload/reload.h"
#include "master/reload/survey.h"
#include "master/reload/transfer.h"
#include "master/supervise/staff.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    QUICK_TICK_MS = 25,
    SLOW_TICK_MS = 250,
    MEMORY_EVERY_MS = 500,
    LEAST_AGE_FOR_RENEWAL_MS = 1000
};

static uv_timer_t ticker;
static uint64_t interval, since_memory;

/* A number from /proc/PID/status, or 0. */
static uint64_t process_field(pid_t pid, const char *name) {
    char path[64], line[256];
    uint64_t value = 0;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0) value = strtoull(line + strlen(name), NULL, 10);
    if (status) fclose(status);
    return value;
}

uint64_t watchdog_memory(const child *c) {
    return c->pid ? process_field(c->pid, "RssAnon:") * 1024 : 0;
}

static bool is_being_examined(const child *c) {
    return process_field(c->pid, "TracerPid:") || process_field(c->pid, "CoreDumping:");
}

static void watchdog_replace(child *c, const char *why) {
    if (!c->fate && !is_being_examined(c)) child_kill(c, why);
}

static void watchdog_report_stall(child *c) {
    if (c->watch.reported) return;
    c->watch.reported = true;
    log_warn("%s has been stalled for %" PRIu64 " ms%s", child_name(c), c->watch.still_for,
             child_whereabouts(c));
    if (!is_being_examined(c)) kill(c->pid, LAUNCH_STALL_SIGNAL);
}

/* Once a worker is still, it stays so until it takes a turn, even if its work is taken back. */
static void loop_measure(child *c) {
    child_watch *w = &c->watch;
    uint64_t turn = c->seat->turn, arrivals = c->seat->arrivals;
    bool unread = child_unread(c);
    bool busy = (turn & 1) || unread || c->silent || c->awaited || broker_awaits(c);
    bool still = w->had_work && turn == w->turn && (busy || w->still_for);
    bool clogged = w->had_work && unread && arrivals == w->arrivals;
    w->still_for = still ? w->still_for + interval : 0;
    w->clogged_for = clogged ? w->clogged_for + interval : 0;
    w->turn = turn;
    w->arrivals = arrivals;
    w->had_work = busy || still;
    w->reported &= still;
}

/* Returns whether it has work. */
static bool watch_loop(child *c) {
    const config *settings = c->generation->config;
    const child_watch *w = &c->watch;
    loop_measure(c);
    bool stalled = w->still_for >= settings->stall_skip || w->clogged_for >= settings->stall_skip;
    if (stalled && !c->stalled) {
        if (w->still_for) master_count(worker_stalls, 1);
        generation_ring_all(c->generation); /* so that it has a turn to take, when it can */
    }
    c->stalled = stalled;
    if (w->still_for >= settings->stall_report) watchdog_report_stall(c);
    if (w->still_for >= settings->stall_timeout)
        watchdog_replace(c, "was killed after stall_timeout");
    return w->had_work;
}

/* Returns whether its task is past its deadline. */
static bool watch_task(child *c) {
    child_watch *w = &c->watch;
    uint64_t deadline = c->seat->task_deadline, grace = c->generation->config->task_grace;
    bool overdue = deadline && deadline <= clock_ms();
    w->overdue_for = overdue && deadline == w->task_deadline ? w->overdue_for + interval : 0;
    w->task_deadline = overdue ? deadline : 0;
    if (w->overdue_for >= grace)
        watchdog_replace(c, "was killed for running task_grace past its task's deadline");
    return overdue;
}

/* Returns whether the next tick should come soon. */
static bool watch_child(child *c, bool check_memory) {
    if (c->state == CHILD_ABSENT || c->state == CHILD_BACKOFF) return c->state == CHILD_BACKOFF;
    bool late = clock_ms() >= c->deadline;
    if (c->state == CHILD_STARTING && late)
        watchdog_replace(c, "was not ready within start_timeout");
    if (c->state == CHILD_STOPPING && late)
        watchdog_replace(c, "was killed with its work unfinished, after stop_timeout");
    if (c->state == CHILD_STARTING || c->state == CHILD_DISMISSED) return true;

    uint64_t most = c->generation->config->max_worker_memory;
    if (check_memory && most && c->state == CHILD_READY && c->role != LAUNCH_TRIAL && !c->renewed &&
        c->generation == generation_current &&
        clock_ms() - c->started_at >= LEAST_AGE_FOR_RENEWAL_MS) {
        uint64_t memory = watchdog_memory(c);
        if (memory > most) staff_renew(c, memory);
    }
    return (c->role == LAUNCH_TASK ? watch_task(c) : watch_loop(c)) || c->state != CHILD_READY;
}

static void watchdog_tick(uv_timer_t *timer) {
    bool hurry = reload_in_progress() || master.stopping;
    bool check_memory = !hurry && (since_memory += interval) >= MEMORY_EVERY_MS;
    if (check_memory) since_memory = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) hurry |= watch_child(c, check_memory);
    }
    transfer_tick(interval);
    survey_tick(interval);
    master_advance();
    interval = hurry ? QUICK_TICK_MS : SLOW_TICK_MS;
    master_timer_start(&ticker, watchdog_tick, interval);
}

void watchdog_hurry(void) {
    if (interval == QUICK_TICK_MS) return;
    interval = QUICK_TICK_MS;
    master_timer_start(&ticker, watchdog_tick, interval);
}
