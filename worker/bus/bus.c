/* Reads the bus, and replays it for connections that were detached. */
#include "worker/bus/bus.h"

#include "shared/log/log.h"
#include "worker/bus/outbox.h"
#include "worker/bus/postponed.h"
#include "worker/bus/roster.h"
#include "worker/loop/turn.h"

#include <sys/param.h>

bool bus_replaying;

static bool reading, rejoin_owed, out_of_sync;
static uint64_t position, acting_at;
static buffer copied; /* of the record being acted on, which the master may overwrite meanwhile */
static list detached = LIST_INIT(detached);

uint64_t bus_position(void) {
    return position;
}

static uint64_t bus_tail(void) {
    return atomic_load(&self.commons.bus->tail);
}

void bus_complete_later(ferry_future id, int code, ferry_str outcome) {
    postponed_add(reading ? bus_tail() : 0, id, code, outcome);
}

bool bus_reaches(const presence *p) {
    if (!p || list_empty(&p->link)) return !bus_replaying;
    return bus_replaying && p->rejoining && p->position <= acting_at;
}

/* The master reads this before it decides on a move, so the receiver's claim overlaps the sender's.
 */
static void bus_claim(uint64_t needs) {
    if (reading && needs != self.seat->bus_needs) atomic_store(&self.seat->bus_needs, needs);
}

void bus_detach_at(presence *p, uint64_t from) {
    p->position = from;
    p->conn->detached = true;
    list_append(&detached, &p->link);
    bus_claim(MIN(from, self.seat->bus_needs));
}

void bus_detach(conn *c) {
    presence *p = presence_peek(c);
    if (p && !c->detached) bus_detach_at(p, position);
    if (p) p->rejoining = false;
}

void bus_attach_presence(presence *p) {
    presence_list(p);
    p->rejoining = rejoin_owed = true;
}

void bus_attach(conn *c) {
    if (c->detached && c->extras->presence) bus_attach_presence(c->extras->presence);
}

void bus_fail(ferry_ctx *ctx, int code) {
    ctx_fail(ctx, code);
    if (ctx->conn->deaf) conn_close(ctx->conn);
}

static void actor_abandon(presence *p) {
    conn *c = p->conn;
    presence_free(p);
    if (c) conn_abort(c);
}

/* The master has given up on it, and it must not live on as a twin. */
static void actor_gone(presence *p) {
    if (p && p->key && bus_reaches(p)) actor_abandon(p);
}

static void bus_act(const record *r) {
    bool for_this_worker = !bus_replaying;
    switch (r->type) {
    case RECORD_WRITE:
    case RECORD_CLOSE:
    case RECORD_RUN: {
        presence *p = presence_find(r->target);
        if (p && bus_reaches(p)) handle_deliver(p, r);
        break;
    }
    case RECORD_GONE:
        actor_gone(presence_find(r->target));
        watch_deliver(r->target);
        break;
    case RECORD_BROADCAST:
        if (for_this_worker) ask_run(NULL, r);
        break;
    case RECORD_REPLY:
        if (for_this_worker && r->target == self.id) ask_answered(r->token, r->code, r->payload);
        break;
    case RECORD_CREATE:
        if (for_this_worker && r->token == self.id && !out_of_sync) actor_create(r);
        break;
    case RECORD_RESYNC:
        out_of_sync &= !for_this_worker || r->target != self.id;
        break;
    default:
        break;
    }
}

/* Saves copying what is plainly for others. The record may be torn. */
static bool bus_concerns(const record *r) {
    if (r->type == RECORD_WRITE || r->type == RECORD_RUN) return presence_find(r->target);
    return r->type != RECORD_REPLY || r->target == self.id;
}

/* Adds the payloads that continue the first one's burst to the copy. Returns the next position. */
static uint64_t burst_gather(burst *b, const record *first, uint64_t next, uint64_t tail,
                             buffer *copy) {
    b->ends[0] = (uint32_t)first->payload.len;
    for (b->count = 1; next < tail && b->count < BURST_MESSAGES; b->count++) {
        record r;
        uint64_t after = stream_read(self.commons.records, next, &r);
        if (!after || r.type != RECORD_PUBLISH || r.token != first->token ||
            b->ends[b->count - 1] + r.payload.len > BURST_BYTES || !text_equal(r.name, first->name))
            break;
        MUST(buffer_append(copy, r.payload.ptr, r.payload.len) == 0);
        b->ends[b->count] = b->ends[b->count - 1] + (uint32_t)r.payload.len;
        next = after;
    }
    return next;
}

/* Acts on one record, or on a burst that ends before `tail`. Returns the next position, or 0 if the
 * master has overwritten this one. */
static uint64_t bus_step(uint64_t at, uint64_t tail) {
    record r;
    burst b;
    uint64_t next = stream_read(self.commons.records, at, &r);
    bool wanted = next && bus_concerns(&r);
    if (wanted) {
        buffer_truncate(&copied, 0);
        MUST(buffer_append(&copied, r.name.ptr, r.name.len + r.key.len + r.payload.len) == 0);
        if (r.type == RECORD_PUBLISH) next = burst_gather(&b, &r, next, tail, &copied);
        r.name.ptr = buffer_bytes(&copied).ptr;
        r.key.ptr = r.name.ptr + r.name.len;
        r.payload.ptr = r.key.ptr + r.key.len;
    }
    atomic_thread_fence(memory_order_acquire);
    if (UNLIKELY(atomic_load(&self.commons.bus->floor) > at)) return 0;
    acting_at = at;
    if (wanted && r.type == RECORD_PUBLISH) {
        b.topic = r.name;
        b.skipped = r.token;
        b.payloads = r.payload.ptr;
        topic_deliver(&b);
    } else if (wanted) {
        bus_act(&r);
    }
    return next;
}

static void actor_drop(presence *p) {
    if (p->key && !(p->conn && p->conn->phase == CONN_FROZEN)) actor_abandon(p);
}

/* One that only sends has missed nothing. */
static bool presence_listens(const presence *p) {
    LIST_EACH(attachment, a, &p->conn->extras->attachments, link) {
        if (a->kind == &topic_roster.kind || a->kind == &watch_roster.kind) return true;
    }
    return p->handle;
}

static void presence_overrun(presence *p) {
    if (p->conn && p->conn->phase == CONN_FROZEN) return;
    if (p->key) {
        outbox_post(&(record){.type = RECORD_RELEASE,
                              .code = ACTOR_WAS_RESET,
                              .target = p->handle,
                              .token = RELEASE_REGARDLESS});
        actor_drop(p);
    } else if (p->conn && conn_is_live(p->conn) && presence_listens(p)) {
        self_count(closed_overrun);
        conn_close(p->conn);
    }
}

/* A frozen connection finds out when it tries to catch up. */
static void bus_overrun(void) {
    log_error("this worker fell a whole bus_size behind; closing the connections that use the bus");
    presence_each(actor_drop);
    LIST_EACH(conn, c, &conn_all, link) {
        if (presence_peek(c)) presence_overrun(presence_peek(c));
    }
    ask_fail_all();
    out_of_sync = true;
    position = bus_tail();
    outbox_post(&(record){.type = RECORD_OVERRUN});
}

static void bus_read(uint64_t tail) {
    while (position < tail) {
        uint64_t next = bus_step(position, tail);
        if (LIKELY(next))
            position = next;
        else
            bus_overrun();
        if (turn_spent()) break;
    }
}

/* Returns how far it got, or 0 if the master has overwritten that part. */
static uint64_t bus_replay(uint64_t from) {
    bus_replaying = true;
    while (from < position && (from = bus_step(from, from)))
        if (turn_spent()) break;
    bus_replaying = false;
    return from;
}

/* Brings this worker and those that rejoin it to the same place, over as many turns as it takes. */
static void bus_rejoin(void) {
    uint64_t from = UINT64_MAX, latest = 0;
    LIST_EACH(presence, p, &detached, link) {
        if (!p->rejoining) continue;
        from = MIN(from, p->position);
        latest = MAX(latest, p->position);
    }
    uint64_t goal = MIN(latest, bus_tail());
    bus_read(goal);
    if (position < goal) return;

    bool missed = from < position && !(from = bus_replay(from));
    rejoin_owed = false;
    LIST_EACH(presence, p, &detached, link) {
        if (!p->rejoining) continue;
        p->position = MAX(p->position, from);
        if (p->position < position && !missed) {
            rejoin_owed = true;
            continue;
        }
        list_remove(&p->link);
        if (p->conn) p->conn->detached = false;
        if (p->position < position) presence_overrun(p);
    }
}

static uint64_t bus_needs(void) {
    uint64_t needs = position;
    LIST_EACH(presence, p, &detached, link) needs = MIN(needs, p->position);
    return needs;
}

void bus_relieve(void) {
    if (!self.commons.bus->wants_room || bus_needs() > self.commons.bus->floor) return;
    LIST_EACH(presence, p, &detached, link) {
        if (p->conn && p->conn->phase != CONN_FROZEN) bus_attach_presence(p);
    }
}

static bool bus_has_work(void) {
    return position != bus_tail() || rejoin_owed || postponed_any() ||
           self.seat->bus_needs != bus_needs();
}

static void bus_run(void) {
    if (UNLIKELY(rejoin_owed)) bus_rejoin();
    if (LIKELY(!rejoin_owed)) bus_read(bus_tail());
    if (LIKELY(!rejoin_owed)) postponed_complete(position);
    buffer_free(&copied);
    uint64_t needs = bus_needs();
    if (LIKELY(position == self.seat->bus_position && needs == self.seat->bus_needs)) return;
    atomic_store_explicit(&self.seat->bus_position, position, memory_order_relaxed);
    bus_claim(needs);
    if (self.commons.bus->wants_room) outbox_wake_master();
}

void bus_start(void) {
    static turn_source source = {.has_work = bus_has_work, .run = bus_run};
    rejoin_owed = out_of_sync = false;
    turn_add_source(&source);
}

/* The seat's empty claim holds the floor where it is until the real one is made. */
void bus_join(void) {
    reading = true;
    self.seat->on_bus = true;
    self.seat->bus_needs = self.seat->bus_position = position = bus_tail();
}

void bus_stop(void) {
    presence_each(presence_free);
    postponed_free();
}
