/* Keeps each generation at the workers that it should have, and ends it when it has none. Its task
 * workers outlast its I/O workers, whose tasks they finish. */
#include "master/supervise/staff.h"

#include "master/accept/dispatch.h"
#include "master/master.h"
#include "master/reload/transfer.h"
#include "master/tls/pool.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"

#include <inttypes.h>
#include <sys/param.h>

static uint64_t stop_deadline; /* 0 unless the server is stopping */

/* While the server goes on, a task that has been accepted gets all of its time. */
uint64_t staff_finish_deadline(const generation *g) {
    if (stop_deadline) return stop_deadline;
    const config *c = g->config;
    return clock_ms() + MAX(c->stop_timeout, c->task_timeout + c->task_grace);
}

/* Whether it serves or is about to, and has not been told to leave. */
static bool child_is_on_duty(const child *c) {
    return c->state >= CHILD_BACKOFF && c->state <= CHILD_READY;
}

/* Whether it counts towards the configured number. */
static bool child_is_staff(const child *c) {
    return child_is_on_duty(c) && !c->renewed;
}

/* A stall that is too short to report is waited out. */
static bool child_is_ready(const child *c) {
    return c->state == CHILD_READY && (!c->stalled || c->watch.reported);
}

bool staff_is_ready(const generation *g, bool ever) {
    uint64_t ready = 0;
    for (uint32_t i = 0; i < g->segment.seat_count; i++) {
        const child *c = &g->children[i];
        ready +=
            c->role != LAUNCH_TRIAL && child_is_staff(c) && (ever ? c->proven : child_is_ready(c));
    }
    return ready >= g->config->workers + g->config->task_workers &&
           (!g->tls || pool_is_ready(g->tls));
}

static void staff_hire_io(generation *g) {
    uint64_t hired = 0;
    CHILD_EACH(c, g) hired += c->role == LAUNCH_IO && child_is_staff(c);
    CHILD_EACH(c, g) {
        if (c->role != LAUNCH_IO || c->state != CHILD_ABSENT || hired >= g->config->workers ||
            !g->wanted)
            continue;
        child_start(c);
        hired++;
    }
}

static void retiring_advance(child *c) {
    const generation *g = c->generation;
    bool may_return = g->wanted && !c->renewed; /* a reload that fails brings it back */
    if (may_return || transfer_involves(c)) return;
    uint64_t left = child_burden(c);
    if (left && clock_ms() < c->deadline) return;
    if (left)
        log_warn("%s: drain_timeout is over; closing its %" PRIu64 " connections", child_name(c),
                 left);
    child_finish(c, staff_finish_deadline(g));
}

/* Returns whether the generation still has, or may yet have, an I/O worker. */
static bool staff_advance_io(generation *g) {
    bool alive = g->wanted;
    if (g->wanted &&
        (g == generation_current || !generation_current || g->number > generation_current->number))
        staff_hire_io(g);
    CHILD_EACH(c, g) {
        if (c->role == LAUNCH_TASK) continue;
        if (c->state == CHILD_BACKOFF && g->wanted && child_may_start(c)) child_start(c);
        if (c->state == CHILD_READY && c->renewed && staff_is_ready(g, false)) transfer_retire(c);
        if (c->state == CHILD_RETIRING) retiring_advance(c);
        bool spare = c->role == LAUNCH_TRIAL ? !transfer_needs_trial(g) : !g->wanted;
        if (spare && child_is_on_duty(c)) child_finish(c, staff_finish_deadline(g));
        alive |= c->pid != 0;
    }
    return alive;
}

static bool generation_has_tasks(const generation *g) {
    for (uint32_t i = 0; i < g->segment.seat_count; i++)
        if (task_ring_has_work(segment_ring(&g->segment, i))) return true;
    return false;
}

/* Returns whether the generation still has, or needs, a task worker. */
static bool staff_advance_tasks(generation *g, bool io_alive) {
    if (!io_alive && !g->ends_at) g->ends_at = staff_finish_deadline(g);
    bool alive = false, queued = !io_alive && generation_has_tasks(g);
    bool out_of_time = stop_deadline && clock_ms() >= stop_deadline;
    bool needed = !out_of_time && (io_alive || (queued && clock_ms() < g->ends_at));
    CHILD_EACH(c, g) {
        if (c->role != LAUNCH_TASK) continue;
        if (needed && child_may_start(c) && (g->wanted || c->proven)) child_start(c);
        if (!io_alive && (c->pid || !needed)) child_finish(c, g->ends_at);
        alive |= c->state != CHILD_ABSENT;
    }
    if (queued && !alive) {
        log_error("generation %u ends with tasks that never started", g->number);
        master_note_abandoned();
    }
    return alive;
}

/* Returns whether the generation is still needed. */
static bool staff_advance_code(generation *g) {
    bool io_alive = staff_advance_io(g);
    return staff_advance_tasks(g, io_alive) || io_alive;
}

void staff_advance(void) {
    LIST_EACH(generation, g, &generations, link) {
        bool needed = g->kind == GENERATION_TLS ? pool_advance(g) : staff_advance_code(g);
        if (!needed && !dispatch_has_stranded(g)) generation_free(g);
    }
}

void staff_renew(child *c, uint64_t memory) {
    generation *g = c->generation;
    CHILD_EACH(other, g) {
        if (other->renewed && other->role == c->role) return;
    }
    log_info("%s uses %" PRIu64 " bytes, more than max_worker_memory; renewing it", child_name(c),
             memory);
    master_count(worker_renewals, 1);
    c->renewed = true;
    if (c->role == LAUNCH_TASK) child_finish(c, staff_finish_deadline(g));
}

void staff_stop_all(void) {
    if (list_empty(&generations)) return;
    const generation *newest =
        generation_current ? generation_current : CONTAINER_OF(generations.prev, generation, link);
    stop_deadline = clock_ms() + newest->config->stop_timeout;
    LIST_EACH(generation, g, &generations, link) {
        g->wanted = false;
        if (g->ends_at > stop_deadline) g->ends_at = stop_deadline;
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO || c->role == LAUNCH_TRIAL) child_finish(c, stop_deadline);
        }
    }
}

void staff_kill_all(void) {
    stop_deadline = 1;
    LIST_EACH(generation, g, &generations, link) {
        g->ends_at = stop_deadline;
        CHILD_EACH(c, g) {
            child_finish(c, stop_deadline);
            child_kill(c, "was stopped at once");
        }
    }
}
