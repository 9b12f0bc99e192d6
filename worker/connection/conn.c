/* A connection's life, from its arrival to the last step of its close. */
#include "worker/connection/conn.h"

#include "worker/bus/bus.h"
#include "worker/connection/deadline.h"
#include "worker/connection/output.h"
#include "worker/connection/reclaim.h"
#include "worker/connection/tunnel.h"
#include "worker/connection/waiter.h"
#include "worker/loop/turn.h"
#include "worker/outbound/link.h"
#include "worker/pipeline/attachment.h"

#include <stdlib.h>
#include <sys/param.h>

enum { LARGE_INPUT = 32 * 1024, LARGEST_READ = 1024 * 1024 };

list conn_all = LIST_INIT(conn_all);

void (*conn_on_quiet)(void);

static uint32_t count, counts[CONN_KINDS];
static uint32_t touched_count;
static conn *touched, **touched_end = &touched;

uint32_t conn_count(void) {
    return count;
}

uint32_t conn_count_of(conn_kind kind) {
    return counts[kind];
}

static void count_change(const conn *c, int change) {
    count += (uint32_t)change;
    counts[c->kind] += (uint32_t)change;
    atomic_store_explicit(&self.seat->connections, counts[CONN_ACCEPTED] + counts[CONN_OWNED],
                          memory_order_relaxed);
    atomic_store_explicit(&self.seat->clients, counts[CONN_ACCEPTED], memory_order_relaxed);
}

void conn_set_kind(conn *c, conn_kind kind) {
    counts[c->kind]--;
    count--;
    c->kind = kind & 3;
    count_change(c, 1);
}

void conn_init(conn *c, const transport *t, const endpoint *e, const peer *from) {
    *c = (conn){.transport = t, .endpoint = e, .peer = *from, .phase = CONN_FROZEN};
    c->kind = e->pipeline->for_actors ? CONN_ACTOR : CONN_ACCEPTED;
    c->active_at = (uint32_t)turn_time;
    conn_set_idle_timeout(c, e->limits->idle_timeout);
    list_append(&conn_all, &c->link);
    count_change(c, 1);
}

conn_extras_block *conn_extras(conn *c) {
    if (!c->extras) {
        c->extras = must_alloc(sizeof *c->extras);
        list_init(&c->extras->attachments);
        list_init(&c->extras->waiters);
    }
    return c->extras;
}

void conn_enlist(conn *c) {
    c->touched = true;
    c->next_touched = NULL;
    *touched_end = c;
    touched_end = &c->next_touched;
    touched_count++;
}

static void conn_watch(conn *c) {
    bool discarding = c->phase == CONN_FLUSHING || c->phase == CONN_LINGERING ||
                      (c->phase == CONN_FINISHING && c->deaf);
    bool reading =
        c->input_half == HALF_OPEN && (discarding || (c->phase == CONN_OPEN && !c->pauses));
    if (reading == c->reading) return;
    c->reading = reading;
    c->transport->watch(c);
}

static void conn_enter(conn *c, conn_phase phase) {
    c->phase = (uint8_t)phase;
    c->active_at = (uint32_t)turn_time;
    conn_touch(c);
}

void conn_open(conn *c) {
    conn_enter(c, CONN_OPEN);
    deadline_plan(c);
    if (pipeline_build(c, c->endpoint->pipeline))
        conn_abort(c);
    else
        pipeline_open(c);
}

void conn_open_gated(conn *c, const char *gate) {
    conn_enter(c, CONN_OPEN);
    deadline_plan(c);
    if (ctx_new(c, NULL, handler_find(gate))) {
        c->head->added = true; /* so that a move keeps this shape */
        pipeline_open(c);
    } else {
        conn_abort(c);
    }
}

void conn_freeze(conn *c) {
    c->thawed_phase = c->phase;
    c->phase = CONN_FROZEN;
    c->reading = c->blocked = false;
    c->transport->watch(c);
    timer_stop(&c->timer);
    bus_detach(c);
}

void conn_thaw(conn *c) {
    c->phase = c->thawed_phase;
    c->pauses &= (uint8_t)~PAUSE_MOVE;
    c->replay = true;
    conn_touch(c);
    deadline_plan(c);
    if (!c->extras) return;
    bus_attach(c);
    LIST_EACH(attachment, a, &c->extras->attachments, link) {
        if (a->kind->thaw) a->kind->thaw(a);
    }
}

static void conn_release_transport(conn *c, bool reset) {
    c->phase = CONN_CLOSED;
    timer_stop(&c->timer);
    buffer_free(&c->output);
    tunnel_close(c);
    list_remove(&c->link);
    count_change(c, -1);
    c->transport->close(c, reset);
    waiter_closed(c);
}

void conn_discard(conn *c) {
    conn_release_transport(c, false);
    pipeline_free(c);
    presence_forget(c);
    conn_touch(c);
}

void conn_pause(conn *c, conn_pause_reason reason) {
    c->pauses |= (uint8_t)reason;
    conn_touch(c);
}

void conn_resume(conn *c, conn_pause_reason reason) {
    if (!(c->pauses & reason)) return;
    c->pauses &= (uint8_t)~reason;
    c->replay = true;
    conn_touch(c);
}

char *conn_input_room(conn *c, size_t *size) {
    if (!c->head || c->deaf || buffer_length(&c->head->input) < LARGE_INPUT || conn_tunnel(c))
        return NULL;
    buffer *held = &c->head->input;
    char *room = buffer_reserve(held, LARGE_INPUT);
    if (room) *size = MIN(held->capacity - held->tail, LARGEST_READ);
    return room;
}

void conn_received(conn *c, ferry_str bytes) {
    if (UNLIKELY(c->deaf)) {
        deadline_note_discarded(c);
        return;
    }
    c->active_at = (uint32_t)turn_time;
    if (LIKELY(bytes.ptr)) {
        pipeline_deliver(c->head, bytes);
    } else {
        buffer_commit(&c->head->input, bytes.len);
        pipeline_decode_held(c->head);
    }
}

void conn_shutdown(conn *c) {
    c->last_words = false;
    if (c->output_half != HALF_OPEN) return;
    c->output_half = HALF_ENDING;
    conn_touch(c);
}

void conn_finish(conn *c) {
    if (c->phase != CONN_OPEN) return;
    conn_enter(c, CONN_FINISHING);
    deadline_plan(c);
}

void conn_stop(conn *c) {
    if (c->phase != CONN_OPEN || c->told_to_stop || conn_is_outbound(c)) return;
    c->told_to_stop = true;
    if (!PIPELINE_BROADCAST(c, stop)) conn_finish(c);
}

void conn_close(conn *c) {
    if (!conn_is_live(c)) return;
    c->deaf = true;
    conn_enter(c, CONN_ENDING);
}

void conn_abort(conn *c) {
    if (c->phase >= CONN_CLOSED) return;
    conn_close(c);
    c->broken = true;
    conn_touch(c);
}

static bool conn_has_finished(const conn *c) {
    if (c->pins > waiter_close_pins(c)) return false;
    if (c->told_to_stop && (c->pauses & PAUSE_MODULE)) return true; /* as if it were still unread */
    return c->deaf || !(c->pauses || c->replay) || !pipeline_held_bytes(c);
}

/* The part of settling that runs handlers. */
static void conn_settle_input(conn *c) {
    if (c->replay && conn_takes_input(c)) {
        c->replay = false;
        pipeline_replay(c);
    }
    if (c->input_half == HALF_ENDING && conn_takes_input(c) && !c->replay && conn_is_live(c)) {
        c->input_half = HALF_ENDED;
        if (!PIPELINE_BROADCAST(c, eof)) conn_finish(c);
    }
    if (c->phase == CONN_FINISHING && conn_has_finished(c)) conn_close(c);
}

void conn_end_handlers(conn *c) {
    if (c->phase != CONN_ENDING) return;
    pipeline_close(c);
    presence_close(c);
    link_end(c);
    c->phase = CONN_FLUSHING;
}

static void conn_settle_ending(conn *c) {
    if (c->phase == CONN_FLUSHING && !c->broken && output_conclude(c)) {
        c->phase = CONN_LINGERING;
        if (c->input_half == HALF_OPEN && c->output_half != HALF_ENDED) c->transport->shutdown(c);
    }
    if (c->broken || (c->phase == CONN_LINGERING && c->input_half != HALF_OPEN))
        conn_release_transport(c, c->broken && c->phase != CONN_LINGERING);
    else
        deadline_plan(c);
}

static void conn_settle(conn *c) {
    if (UNLIKELY(c->replay || c->input_half || c->phase) && conn_is_live(c)) conn_settle_input(c);
    if (UNLIKELY(c->phase == CONN_ENDING)) conn_end_handlers(c);
    c->touched = false; /* from here on, whatever a handler does waits for the next turn */
    if (c->phase < CONN_CLOSED) output_flush(c);
    if (UNLIKELY(c->phase == CONN_FLUSHING || c->phase == CONN_LINGERING)) conn_settle_ending(c);
    if (c->phase < CONN_CLOSED) conn_watch(c);

    if (UNLIKELY(conn_on_quiet) && c->pins <= waiter_close_pins(c) && c->phase != CONN_FROZEN &&
        (link_root(c)->pauses & PAUSE_MOVE))
        conn_on_quiet();
    if (c->pins || c->touched) return;
    if (UNLIKELY(c->extras)) pipeline_free_removed(c);
    if (c->phase != CONN_CLOSED) return;
    pipeline_free(c);
    presence_forget(c);
    tunnel_free(c);
    free(c->extras);
    c->transport->free(c);
}

void conn_received_end(conn *c) {
    c->input_half = HALF_ENDING;
    if (c->touched || buffer_length(&c->output)) {
        conn_touch(c);
        return;
    }
    c->touched = true; /* the usual end of a connection need not cost another turn */
    conn_settle(c);
}

bool conn_settle_all(void) {
    reclaim_at_turn_end();
    conn *next = touched;
    if (!next) return false;
    touched = NULL;
    touched_count = 0;
    touched_end = &touched;
    while (next) {
        conn *c = next;
        next = c->next_touched;
        conn_settle(c);
    }
    return true;
}

uint32_t conn_unsettled(void) {
    return touched_count;
}
