/* A connection's one timer: for idleness while it is open, and for progress while it closes. */
#include "worker/connection/deadline.h"

#include "worker/loop/turn.h"
#include "worker/outbound/link.h"

#include <sys/param.h>

/* A lingering connection closes once the peer has everything and has been silent this long. */
enum { LINGER_MS = 300 };

static void deadline_fire(timer *t);

static uint64_t deadline_allowance(const conn *c) {
    uint64_t closing = c->endpoint->limits->close_timeout;
    if (c->phase == CONN_OPEN) return c->idle_timeout;
    if (c->phase != CONN_FINISHING) return MAX(closing, 1);
    return MAX(closing, self.config->task_timeout + self.config->task_grace);
}

static uint32_t deadline_elapsed(const conn *c) {
    return (uint32_t)turn_time - c->active_at;
}

void deadline_plan(conn *c) {
    uint64_t allowance = deadline_allowance(c);
    if (!allowance) {
        timer_stop(&c->timer);
        return;
    }
    uint64_t left = allowance - MIN(allowance, deadline_elapsed(c));
    c->timer.fire = deadline_fire;
    timer_start(&c->timer, turn_time + (c->phase == CONN_LINGERING ? MIN(left, LINGER_MS) : left));
}

void deadline_note_discarded(conn *c) {
    if (c->phase == CONN_LINGERING && deadline_elapsed(c) < deadline_allowance(c)) deadline_plan(c);
}

/* The kernel's buffer can feed a slow reader for long without a write of ours. */
static uint32_t deadline_note_progress(conn *c) {
    uint32_t unsent = c->transport->unsent(c);
    if (unsent && unsent != c->unsent_seen) c->active_at = (uint32_t)turn_time;
    return c->unsent_seen = unsent;
}

/* What a client sent may still be draining, through a connection that it owns, to a slow reader. */
static bool deadline_sees_draining(conn *owner) {
    link_group g;
    link_gather(owner, &g);
    for (uint32_t i = 1; i < g.count; i++) {
        conn *c = g.members[i];
        if (deadline_note_progress(c) && deadline_elapsed(c) < owner->idle_timeout) return true;
    }
    return false;
}

static void deadline_fire(timer *t) {
    conn *c = CONTAINER_OF(t, conn, timer);
    bool lingering = c->phase == CONN_LINGERING;
    bool expired = deadline_elapsed(c) >= deadline_allowance(c);
    uint32_t unsent = expired || lingering ? deadline_note_progress(c) : 0;
    if (c->phase == CONN_OPEN && (c->calls || (expired && deadline_sees_draining(c))))
        c->active_at = (uint32_t)turn_time;

    if (lingering && !unsent) {
        conn_abort(c);
    } else if (deadline_elapsed(c) < deadline_allowance(c)) {
        deadline_plan(c);
    } else if (c->phase == CONN_OPEN) {
        self_count(closed_idle);
        conn_close(c);
    } else if (conn_is_live(c)) {
        self_count(closed_deadline);
        conn_close(c);
    } else {
        self_count(closed_deadline);
        conn_abort(c);
    }
}
