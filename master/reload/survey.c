/* Asks the old workers about their connections, and sums up their answers. */
#include "master/reload/survey.h"

#include "master/master.h"
#include "master/reload/transfer.h"
#include "shared/base/text.h"

#include <inttypes.h>

/* How long to wait for old workers while no connection moves. */
enum { PATIENCE_MS = 5000 };

static struct {
    message_type answer; /* the one that is awaited */
    uint64_t waited, moved_seen;
    uint64_t moved_before, lost_before;
    survey_result result;
} survey;

static uint64_t total_moved(void) {
    return master.counters.value[COUNTER_connections_moved];
}

static uint64_t total_lost(void) {
    return master.counters.value[COUNTER_connections_lost];
}

void survey_clear(void) {
    memset(&survey, 0, sizeof survey);
    survey.moved_before = total_moved();
    survey.lost_before = total_lost();
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) c->awaited = false;
    }
}

/* What an earlier reload has deferred will go to the new generation too. */
static bool child_would_send(const child *c, const generation *old) {
    return c->role == LAUNCH_IO &&
           (c->state == CHILD_RETIRING || (c->generation == old && c->state == CHILD_READY));
}

/* What found no room would be closed at drain_timeout. */
static int room_check(generation *old, generation *fresh) {
    uint64_t live = 0, room = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) live += child_would_send(c, old) ? c->seat->connections : 0;
    }
    CHILD_EACH(c, fresh) room += child_room(c);
    if (live <= room) return 0;
    CHILD_EACH(c, fresh) {
        if (c->stalled)
            return problem_set(&survey.result.obstacle, "the new %s is stalled%s", child_name(c),
                               child_whereabouts(c));
    }
    return problem_set(&survey.result.obstacle,
                       "the new workers have room for %" PRIu64 " of the %" PRIu64
                       " live connections; raise workers, max_connections or the descriptor limit",
                       room, live);
}

void survey_compare(generation *old, generation *fresh) {
    survey_clear();
    survey.answer = MESSAGE_COMPARED;
    if (room_check(old, fresh)) return;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (!child_would_send(c, old)) continue;
            ferry_out body = {0};
            ferry_put_uint(&body, ++c->questions);
            ferry_append(&body, generation_catalog(fresh));
            c->awaited = !child_send(c, MESSAGE_COMPARE, &body, NULL, 0);
        }
    }
}

void survey_follow(generation *source) {
    survey_clear();
    survey.answer = MESSAGE_OFFERED;
    if (source)
        CHILD_EACH(c, source) c->awaited = c->state == CHILD_RETIRING;
}

static void compared_heard(ferry_in *in) {
    uint32_t conflicts = ferry_get_u32(in);
    ferry_str why = ferry_get_str(in);
    if (conflicts)
        problem_set(&survey.result.obstacle, "live connections could not be carried over: %.*s",
                    (int)why.len, why.ptr);
}

static void offered_heard(ferry_in *in) {
    survey_result *r = &survey.result;
    r->deferred += ferry_get_u32(in);
    r->staying += ferry_get_u32(in);
    uint32_t failed = ferry_get_u32(in);
    ferry_str why = ferry_get_str(in);
    if (why.len) problem_set(&r->why_staying, "%.*s", (int)why.len, why.ptr);
    if (failed) problem_set(&r->obstacle, "%.*s", (int)why.len, why.ptr);
}

void survey_heard(child *c, message *m) {
    bool compared = m->type == MESSAGE_COMPARED;
    uint64_t about = ferry_get_u64(&m->body), latest = compared ? c->questions : transfer_round();
    if (!c->awaited || m->type != survey.answer || about != latest) return;
    c->awaited = false;
    (compared ? compared_heard : offered_heard)(&m->body);
}

void survey_tick(uint64_t interval) {
    bool progress =
        total_moved() != survey.moved_seen || transfer_involves(NULL) ||
        (generation_current && generation_trial(generation_current)->state == CHILD_STARTING);
    survey.waited = progress ? 0 : survey.waited + interval;
    survey.moved_seen = total_moved();
}

bool survey_is_complete(void) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->awaited && survey.waited < PATIENCE_MS && !c->watch.reported) return false;
        }
    }
    return true;
}

survey_result survey_read(void) {
    survey_result r = survey.result;
    r.moved = total_moved() - survey.moved_before;
    r.lost = total_lost() - survey.lost_before;
    if (survey.answer == MESSAGE_OFFERED && transfer_refusal())
        problem_set(&r.obstacle, "%s", transfer_refusal());
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) r.unreported += c->awaited ? child_burden(c) : 0;
    }
    return r;
}
