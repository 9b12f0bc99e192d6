/* A reload starts the new workers, compares state versions, and moves the connections. The old
 * workers stay until it has ended, so if the moves fail it turns round and moves them all back. */
#include "master/reload/reload.h"

#include "master/admin/admin.h"
#include "master/broker/broker.h"
#include "master/control/control.h"
#include "master/log/relay.h"
#include "master/master.h"
#include "master/reload/request.h"
#include "master/reload/transfer.h"
#include "master/reload/upgrade.h"
#include "master/reload/watch.h"
#include "master/service/activation.h"
#include "master/service/identity.h"
#include "master/service/notify.h"
#include "master/supervise/staff.h"
#include "master/tls/pool.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/log/log.h"

#include <inttypes.h>
#include <stdlib.h>

/* How long a reload waits on old workers while no connection moves. */
enum { PATIENCE_MS = 5000 };

typedef enum reload_phase {
    IDLE,
    UPGRADING,
    STARTING,
    COMPARING,
    MOVING,
    MOVING_BACK
} reload_phase;

static struct {
    reload_phase phase;
    generation *old, *fresh;
    uint64_t began, moved_before, moved_seen, waited;
    uint64_t deferred, staying;
    uint64_t unreported; /* on old workers that have not got through their offers */
    problem failure, staying_reason;
} now;

static snapshot *previous; /* what a rollback returns to */
static uint32_t last_number;
static uint64_t round_number;

bool reload_in_progress(void) {
    return now.phase != IDLE;
}

uint64_t reload_round(void) {
    return round_number;
}

bool reload_allows_moves(void) {
    bool failing = now.phase == MOVING && now.failure.text[0];
    return now.phase != UPGRADING && !failing && !master.stopping;
}

static void phase_enter(reload_phase phase) {
    now.phase = phase;
    now.waited = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) c->awaited = false;
    }
}

static void reload_end_in_failure(void) {
    request *r = request_first();
    bool first = !generation_current;
    char *text = first ? must_format("cannot start: %s", now.failure.text)
                       : must_format("%s failed, and generation %u serves on: %s", request_name(r),
                                     generation_current->number, now.failure.text);
    if (first) activation_warn_of_unused();
    log_error("%s", text);
    master_count(reloads_failed, 1);
    if (now.fresh) now.fresh->wanted = false;
    listener_close_unserved();
    phase_enter(IDLE);
    if (!first) notify_ready(text);
    request_end(r, false, text);
    free(text);
    if (first) master_stop(EXIT_FAILURE);
}

/* Makes it the generation that gets connections, new and moved. */
static void generation_serve(generation *g) {
    generation_current = g;
    g->served = true;
    round_number++;
    listener_serve(g);
    log_start("master", (ferry_level)g->config->log_level);
    LIST_EACH(generation, each, &generations, link) {
        CHILD_EACH(c, each) {
            if (c->role != LAUNCH_IO || (c->state != CHILD_READY && c->state != CHILD_RETIRING))
                continue;
            if (each == g && !c->renewed) {
                if (c->state == CHILD_RETIRING) transfer_recall(c);
            } else if (each != g || c->state == CHILD_RETIRING) {
                transfer_retire(c);
                c->awaited = each == now.old || each == now.fresh;
            }
        }
    }
}

static void reload_fail(void) {
    if (now.phase == MOVING) {
        phase_enter(MOVING_BACK);
        now.old->force = true; /* state that only the failed code knows is not worth a connection */
        generation_serve(now.old);
    } else {
        reload_end_in_failure();
    }
}

static char *success_text(const request *r) {
    uint64_t moved = master.counters.value[COUNTER_connections_moved] - now.moved_before;
    char *later = now.deferred
                      ? must_format(", %" PRIu64 " will move when their calls end", now.deferred)
                      : NULL;
    char *waiting =
        now.unreported
            ? must_format(", %" PRIu64 " wait for room or for a stalled worker", now.unreported)
            : NULL;
    char *text =
        must_format("%s: generation %u in %" PRIu64 " ms; %" PRIu64 " connections moved, %" PRIu64
                    " stayed%s%s%s%s%s",
                    request_name(r), now.fresh->number, clock_ms() - now.began, moved, now.staying,
                    now.staying ? " (" : "", now.staying ? now.staying_reason.text : "",
                    now.staying ? ")" : "", later ? later : "", waiting ? waiting : "");
    free(waiting);
    free(later);
    return text;
}

static void announce_listeners(const generation *g) {
    for (size_t i = 0; i < g->config->listener_count; i++) {
        char *url = listener_url(g->listeners[i], &g->config->listeners[i]);
        if (g->listeners[i]->references == 1) log_info("listening on %s", url);
        free(url);
    }
}

static void reload_end_in_success(void) {
    request *r = request_first();
    char *text = now.old ? success_text(r)
                         : must_format("ready: %" PRIu64 " I/O and %" PRIu64 " task workers",
                                       now.fresh->config->workers, now.fresh->config->task_workers);
    announce_listeners(now.fresh);
    activation_warn_of_unused();
    log_info("%s", text);
    if (now.old) {
        master_count(reloads, 1);
        snapshot_release(previous);
        previous = snapshot_hold(now.old->snapshot);
        now.old->wanted = false;
    }
    listener_close_unserved();
    watch_follow(now.fresh->config);
    phase_enter(IDLE);
    notify_ready(text);
    request_end(r, true, text);
    free(text);
}

static snapshot *snapshot_for(const request *r) {
    if (r->kind != MESSAGE_ROLLBACK) return snapshot_take(master.flags, &now.failure);
    if (!previous) problem_set(&now.failure, "there is no earlier generation to return to");
    return previous ? snapshot_hold(previous) : NULL;
}

static int snapshot_admit(const snapshot *s) {
    if (snapshot_require_listener(s, &now.failure)) return FERRY_EFAILED;
    if (now.old) return config_check_reload(now.old->config, s->config, &now.failure);
    return relay_start(s->config, &now.failure) ||
           identity_check_rights(s->config->user, &now.failure) ||
           control_start(s->config->control, &now.failure) ||
           admin_start(s->config, &now.failure) || broker_start(s->config, &now.failure);
}

static void reload_begin(request *r) {
    memset(&now, 0, sizeof now);
    now.old = generation_current;
    now.began = clock_ms();
    if (now.old && !r->begun) {
        notify_reloading();
        relay_reopen();
    }
    bool executes = r->kind == MESSAGE_UPGRADE && !r->begun; /* the new binary does the rest */
    r->begun = true;
    phase_enter(executes ? UPGRADING : STARTING);
    if (executes) {
        upgrade_begin(&now.failure);
        return;
    }
    snapshot *s = snapshot_for(r);
    if (s && !snapshot_admit(s))
        now.fresh = generation_new(GENERATION_CODE, s, last_number + 1, &now.failure);
    snapshot_release(s);
    if (!now.fresh || pool_provide(now.fresh, &now.failure)) return;
    now.fresh->force = r->force;
    if (now.old) watch_follow(now.fresh->config); /* so that mending a broken module is noticed */
}

/* What found no room would be closed at drain_timeout. */
static int compare_room(void) {
    uint64_t live = 0, room = 0;
    CHILD_EACH(c, now.old) live += c->role == LAUNCH_IO && c->pid ? c->seat->connections : 0;
    CHILD_EACH(c, now.fresh) room += child_room(c);
    if (live <= room) return 0;
    return problem_set(&now.failure,
                       "the new workers have room for %" PRIu64 " of the %" PRIu64
                       " live connections; raise workers, max_connections or the descriptor limit; "
                       "--force reloads anyway",
                       room, live);
}

static void compare_ask(child *c) {
    ferry_out body = {0};
    ferry_put_uint(&body, ++c->questions);
    ferry_append(&body, generation_catalog(now.fresh));
    c->awaited = !child_send(c, MESSAGE_COMPARE, &body, NULL, 0);
}

/* What an earlier reload has deferred will go to the new generation too. */
static void compare_begin(void) {
    phase_enter(COMPARING);
    if (!now.old || now.fresh->force || compare_room()) return;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            bool serving = c->state == CHILD_RETIRING || (g == now.old && c->state == CHILD_READY);
            if (c->role == LAUNCH_IO && serving) compare_ask(c);
        }
    }
}

static bool workers_have_reported(void) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            bool hopeless = now.waited >= PATIENCE_MS || c->watch.reported;
            if (c->awaited && !hopeless) return false;
            if (c->awaited && now.phase == MOVING) now.unreported += child_burden(c);
            c->awaited = false;
        }
    }
    return true;
}

/* Returns whether it took a step. */
static bool reload_step(void) {
    if (now.failure.text[0] && now.phase != IDLE && now.phase != MOVING_BACK) {
        reload_fail();
    } else if (now.phase == IDLE && request_first()) {
        reload_begin(request_first());
    } else if (now.phase == UPGRADING) {
        upgrade_advance(&now.failure);
        return now.failure.text[0];
    } else if (now.phase == STARTING && staff_is_ready(now.fresh, !now.old)) {
        compare_begin();
    } else if (now.phase == COMPARING && workers_have_reported()) {
        phase_enter(MOVING);
        last_number = now.fresh->number;
        now.moved_before = master.counters.value[COUNTER_connections_moved];
        generation_serve(now.fresh);
    } else if (now.phase == MOVING && workers_have_reported()) {
        reload_end_in_success();
    } else if (now.phase == MOVING_BACK && workers_have_reported()) {
        reload_end_in_failure();
    } else {
        return false;
    }
    return true;
}

void reload_advance(void) {
    while (reload_step()) continue;
}

void reload_tick(uint64_t interval) {
    uint64_t moved = master.counters.value[COUNTER_connections_moved];
    bool progress =
        moved != now.moved_seen || transfer_involves(NULL) ||
        (generation_current && generation_trial(generation_current)->state == CHILD_STARTING);
    now.waited = progress ? 0 : now.waited + interval;
    now.moved_seen = moved;
}

static void heard_compared(ferry_in *in) {
    uint32_t conflicts = ferry_get_u32(in);
    ferry_str why = ferry_get_str(in);
    if (conflicts)
        problem_set(&now.failure,
                    "live connections could not be carried over: %.*s; --force reloads anyway",
                    (int)why.len, why.ptr);
}

static void heard_offered(ferry_in *in) {
    now.deferred += ferry_get_u32(in);
    now.staying += ferry_get_u32(in);
    uint32_t failed = ferry_get_u32(in);
    ferry_str why = ferry_get_str(in);
    if (why.len) problem_set(&now.staying_reason, "%.*s", (int)why.len, why.ptr);
    if (failed && now.phase == MOVING && !now.fresh->force)
        problem_set(&now.failure, "%.*s; --force reloads anyway", (int)why.len, why.ptr);
}

void reload_heard(child *c, message *m) {
    uint64_t about = ferry_get_u64(&m->body);
    bool compared = m->type == MESSAGE_COMPARED && now.phase == COMPARING && about == c->questions;
    bool offered = m->type == MESSAGE_OFFERED && now.phase >= MOVING && about == round_number;
    if (!c->awaited || !(compared || offered)) return;
    c->awaited = false;
    if (compared)
        heard_compared(&m->body);
    else
        heard_offered(&m->body);
}

void reload_refused(const child *sender, const char *why) {
    if (now.phase != MOVING || now.fresh->force || sender->generation != now.old) return;
    problem_set(&now.failure, "%s; --force reloads anyway", why);
    master_advance_soon();
}

bool reload_child_crashed(const child *c, const char *report) {
    /* The first of its generation to fail has said why, and the rest would only repeat it. */
    const generation *g = c->generation;
    if (g->kind == GENERATION_CODE && !g->wanted && !g->served && !c->proven) return true;
    bool matters = now.phase >= STARTING && now.phase <= MOVING && now.fresh &&
                   (c->generation == now.fresh || (c->generation == now.fresh->tls && !c->proven));
    if (!matters || c->role == LAUNCH_TRIAL || (!now.old && c->proven)) return false;
    problem_set(&now.failure, "%s", report);
    return true;
}

void reload_abort(void) {
    phase_enter(IDLE);
    upgrade_abort();
    for (request *r; (r = request_first());) request_end(r, false, "the server is stopping");
}

void reload_carry(carrier *c) {
    CARRY(c, last_number);
    CARRY(c, round_number);
    if (carry_more(c, previous)) carry_snapshot(c, &previous);
    request_carry_all(c);
}
