/* A reload starts the new workers, compares state versions, and moves the connections. The old
 * workers stay until it has ended, so if the moves fail it turns round and moves them all back. */
#include "master/reload/reload.h"

#include "master/admin/admin.h"
#include "master/broker/broker.h"
#include "master/config/load.h"
#include "master/config/url.h"
#include "master/control/control.h"
#include "master/log/relay.h"
#include "master/master.h"
#include "master/reload/request.h"
#include "master/reload/survey.h"
#include "master/reload/transfer.h"
#include "master/reload/upgrade.h"
#include "master/reload/watch.h"
#include "master/service/activation.h"
#include "master/service/identity.h"
#include "master/service/notify.h"
#include "master/supervise/staff.h"
#include "master/tls/pool.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"

#include <inttypes.h>
#include <stdlib.h>

typedef enum reload_phase {
    IDLE,
    UPGRADING,   /* the new binary is on its test run; the phase ends in an exec, or a failure */
    STARTING,    /* until every new worker is ready */
    COMPARING,   /* the old workers say whether their connections could move */
    MOVING,      /* the new generation serves, and the old workers offer it their connections */
    MOVING_BACK, /* that has failed, and the two have changed places */
} reload_phase;

static struct {
    reload_phase phase;
    generation *old; /* NULL at the server's start */
    generation *fresh;
    uint64_t began;
    problem failure; /* whoever sets it fails the reload, at the next step */
} now;

static snapshot *previous; /* what a rollback returns to */
static uint32_t last_number;

bool reload_in_progress(void) {
    return now.phase != IDLE;
}

static void phase_enter(reload_phase phase) {
    now.phase = phase;
    survey_clear();
    transfer_suspend(phase == UPGRADING);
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

/* Makes `target` the generation that gets connections, new and moved. */
static void moves_begin(reload_phase phase, generation *source, generation *target) {
    phase_enter(phase);
    generation_current = target;
    target->served = true;
    listener_serve(target);
    log_start("master", (ferry_level)target->config->log_level);
    transfer_redirect();
    survey_follow(source);
}

static void reload_fail(void) {
    if (now.phase == MOVING) {
        now.old->force = true; /* state that only the failed code knows is not worth a connection */
        moves_begin(MOVING_BACK, now.fresh, now.old);
    } else {
        reload_end_in_failure();
    }
}

/* Frees the text, and returns it with the count if that is not 0. */
static char *text_add_count(char *text, uint64_t count, const char *what) {
    if (!count) return text;
    char *longer = must_format("%s, %" PRIu64 " %s", text, count, what);
    free(text);
    return longer;
}

static char *success_text(const request *r) {
    survey_result s = survey_read();
    char *text = must_format("%s: generation %u in %" PRIu64 " ms; %" PRIu64
                             " connection%s moved, %" PRIu64 " stayed%s%s%s",
                             request_name(r), now.fresh->number, clock_ms() - now.began, s.moved,
                             s.moved == 1 ? "" : "s", s.staying, s.staying ? " (" : "",
                             s.staying ? s.why_staying.text : "", s.staying ? ")" : "");
    text = text_add_count(text, s.deferred, "will move when their calls end");
    text = text_add_count(text, s.unreported, "wait for room or for a stalled worker");
    return text_add_count(text, s.lost, "were lost with a worker that died");
}

/* A listener that no other generation holds is new. */
static void announce_listeners(const generation *g) {
    for (size_t i = 0; i < g->config->listener_count; i++) {
        char *url = listener_url(g->listeners[i]->fd, &g->config->listeners[i]);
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
    phase_enter(IDLE);
    notify_ready(text);
    request_end(r, true, text);
    free(text);
}

/* The kernel would only say that the address is in use. */
static int listeners_check_overlap(const config *running, const config *next) {
    for (size_t i = 0; i < next->listener_count; i++)
        for (size_t j = 0; j < running->listener_count; j++) {
            const listener_config *wanted = &next->listeners[i], *open = &running->listeners[j];
            if (url_conflicts(wanted, open) && !url_same_address(wanted, open))
                return problem_set(&now.failure,
                                   "%s: %s overlaps %s, which is open until a reload succeeds; "
                                   "remove that in one reload, and add this in the next",
                                   wanted->origin, wanted->url, open->url);
        }
    return 0;
}

/* Its files are watched before they are read, so that one that is missing or broken is noticed when
 * it has been mended. */
static int config_admit(const config *next) {
    if (config_require_listener(next, &now.failure)) return FERRY_EFAILED;
    if (now.old && (config_check_reload(now.old->config, next, &now.failure) ||
                    listeners_check_overlap(now.old->config, next)))
        return FERRY_EFAILED;
    watch_follow(next);
    return 0;
}

static snapshot *snapshot_from_disk(void) {
    config *c = config_load(master.flags, &now.failure);
    if (c && !config_admit(c)) return snapshot_take(c, &now.failure);
    config_free(c);
    return NULL;
}

static snapshot *snapshot_for_rollback(void) {
    if (!previous) problem_set(&now.failure, "there is no earlier generation to return to");
    return previous && !config_admit(previous->config) ? snapshot_hold(previous) : NULL;
}

/* What the first generation's settings decide for the server's whole life. */
static int services_start(const config *c, problem *p) {
    return relay_start(c, p) || identity_check_rights(c->user, p) || control_start(c->control, p) ||
           admin_start(c, p) || broker_start(c, p);
}

/* staff_advance starts its workers. */
static void fresh_prepare(const request *r) {
    snapshot *s = r->kind == MESSAGE_ROLLBACK ? snapshot_for_rollback() : snapshot_from_disk();
    if (s && (now.old || !services_start(s->config, &now.failure)))
        now.fresh = generation_new(GENERATION_CODE, s, last_number + 1, &now.failure);
    snapshot_release(s);
    if (!now.fresh) return;
    now.fresh->force = r->force;
    pool_provide(now.fresh, &now.failure);
}

/* An upgrade begins twice: in the old binary, and then as a reload in the new one. */
static void reload_begin(request *r) {
    memset(&now, 0, sizeof now);
    now.old = generation_current;
    now.began = clock_ms();
    if (now.old && !r->begun) {
        notify_reloading();
        relay_reopen();
    }
    phase_enter(r->kind == MESSAGE_UPGRADE && !r->begun ? UPGRADING : STARTING);
    r->begun = true;
    if (now.phase == UPGRADING)
        upgrade_begin(&now.failure);
    else
        fresh_prepare(r);
}

static void reload_heed_survey(void) {
    if ((now.phase != COMPARING && now.phase != MOVING) || now.fresh->force) return;
    problem obstacle = survey_read().obstacle;
    if (obstacle.text[0]) problem_set(&now.failure, "%s; --force reloads anyway", obstacle.text);
}

/* Returns whether it took a step. */
static bool reload_step(void) {
    reload_heed_survey();
    if (now.failure.text[0] && now.phase != IDLE && now.phase != MOVING_BACK) {
        reload_fail();
    } else if (now.phase == IDLE && request_first()) {
        reload_begin(request_first());
    } else if (now.phase == UPGRADING) {
        upgrade_advance(&now.failure);
        return now.failure.text[0];
    } else if (now.phase == STARTING && staff_is_ready(now.fresh, !now.old)) {
        phase_enter(COMPARING);
        if (now.old && !now.fresh->force) survey_compare(now.old, now.fresh);
    } else if (now.phase == COMPARING && survey_is_complete()) {
        last_number = now.fresh->number;
        moves_begin(MOVING, now.old, now.fresh);
    } else if (now.phase == MOVING && survey_is_complete()) {
        reload_end_in_success();
    } else if (now.phase == MOVING_BACK && survey_is_complete()) {
        reload_end_in_failure();
    } else {
        return false;
    }
    return true;
}

void reload_advance(void) {
    while (reload_step()) continue;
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
    transfer_carry(c);
    if (carry_more(c, previous)) carry_snapshot(c, &previous);
    request_carry_all(c);
}
