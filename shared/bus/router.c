/* Copies outboxes onto the bus. It trusts nothing in an outbox. */
#include "shared/bus/routing.h"

#include "shared/codec/reader.h"

enum { FAIR_SHARE_BYTES = 128 * 1024, LONGEST_URGENT_BACKLOG = 128 << 20 };

commons routing_commons;
const router_host *routing_host;

static stream_writer bus;
static uint64_t published;

/* A stalled reader is overrun only when that is the one way to make room. */
static uint64_t bus_raise_floor(uint64_t needed) {
    uint64_t floor = routing_host->slowest(bus.floor, published, true);
    uint64_t of_the_healthy =
        floor < needed ? routing_host->slowest(bus.floor, published, false) : floor;
    if (floor < needed && of_the_healthy >= needed) floor = of_the_healthy;
    atomic_store(&routing_commons.bus->floor, floor);
    atomic_thread_fence(memory_order_seq_cst);
    return floor;
}

void router_start(const commons *shared, const router_host *host) {
    routing_commons = *shared;
    routing_host = host;
    bus = (stream_writer){.stream = shared->records, .raise_floor = bus_raise_floor};
    published = 0;
}

void router_stop(void) {
    question_free_all();
    directory_free();
    buffer_free(&bus.backlog);
}

void routing_emit(const record *r) {
    MUST(stream_put(&bus, r) == 0);
}

void routing_end_handle(ferry_handle h, int code) {
    if (handles_free(routing_commons.handles, h, true))
        routing_emit(&(record){.type = RECORD_GONE, .target = h});
    question_fail_handle(h, code);
}

static void route_run(const party *from, record *r) {
    if (r->token && !handles_watch(routing_commons.handles, r->target)) {
        question_refuse(from, r->token, FERRY_EGONE);
        return;
    }
    if (r->token) r->token = question_to_handle(from, r->token, r->target);
    directory_count_task(r->target);
    routing_emit(r);
}

/* Returns false if the record must wait. */
static bool route_actor_run(const party *from, record *r, bool may_wait) {
    bool later = false;
    char key[RECORD_LONGEST_KEY]; /* the directory needs one that cannot change under it */
    memcpy(key, r->key.ptr, r->key.len);
    r->target =
        directory_find(from, (ferry_str){key, r->key.len}, r->name.len ? 0 : r->code, &later);
    if (!r->target && later && may_wait) return false;
    r->type = RECORD_RUN;
    r->key.len = 0;
    if (!r->target && r->name.len) routing_host->refused();
    if (!r->target && r->token)
        question_refuse(from, r->token, FERRY_EBUSY);
    else if (r->target && r->name.len)
        route_run(from, r);
    return true;
}

static void route_gone(const party *from, const record *r) {
    uint32_t owner = handles_owner(routing_commons.handles, r->target);
    if (owner == from->id)
        routing_end_handle(r->target, FERRY_EGONE);
    else if (!owner)
        routing_emit(r);
}

static bool route(party *from, record *r, bool may_wait) {
    switch (r->type) {
    case RECORD_WRITE:
    case RECORD_CLOSE:
    case RECORD_PUBLISH:
        routing_emit(r);
        break;
    case RECORD_RUN:
        route_run(from, r);
        break;
    case RECORD_ACTOR_RUN:
        return route_actor_run(from, r, may_wait);
    case RECORD_BROADCAST:
        r->token = question_to_all(from, r->token);
        routing_emit(r);
        break;
    case RECORD_REPLY:
        question_answer(from, r);
        break;
    case RECORD_GONE:
        route_gone(from, r);
        break;
    case RECORD_RELEASE:
        directory_release(from, r->target, r->token, r->code & ACTOR_WAS_RESET);
        break;
    case RECORD_OVERRUN:
        directory_reset_party(from);
        question_fail_party(from->id);
        routing_emit(&(record){.type = RECORD_RESYNC, .target = from->id});
        break;
    default:
        break;
    }
    return true;
}

/* An actor that is held for a move may itself be what keeps the bus full. */
static bool bus_admits(const party *from, outbox box) {
    return !bus.backlog.data || (from->taken < atomic_load(&box.memory->urgent) &&
                                 buffer_length(&bus.backlog) < LONGEST_URGENT_BACKLOG);
}

take_outcome router_take(party *from, outbox box, bool everything) {
    uint64_t tail = atomic_load(&box.memory->tail), share_end = from->head + FAIR_SHARE_BYTES;
    if (tail - from->head > box.records.size) return TAKE_DAMAGED;
    take_outcome outcome = TAKE_ALL;
    while (from->head != tail && outcome == TAKE_ALL) {
        record r;
        uint64_t next = stream_read(box.records, from->head, &r);
        if (!next || next > tail || r.payload.len > stream_largest_payload(bus.stream))
            return TAKE_DAMAGED;
        if (!everything && from->head >= share_end)
            outcome = TAKE_SOME;
        else if ((!everything && !bus_admits(from, box)) || !route(from, &r, !everything))
            outcome = TAKE_BLOCKED;
        else
            from->head = next, from->taken++;
    }
    return outcome;
}

bool router_publish(void) {
    directory_restart_singletons();
    stream_catch_up(&bus);
    bus_memory *shared = routing_commons.bus;
    if (UNLIKELY(shared->floor != bus.floor)) shared->floor = bus.floor; /* it has been damaged */
    if (published == bus.tail && shared->tail == published) return false;
    atomic_store(&shared->tail, published = bus.tail);
    return true;
}

bool router_is_blocked(void) {
    return bus.backlog.data;
}

void router_handle_lost(ferry_handle h) {
    directory_reset(h);
    routing_end_handle(h, FERRY_ELOST);
}

void router_party_gone(party *p) {
    directory_reset_party(p);
    uint32_t cursor = 0;
    for (ferry_handle h; (h = handles_next_of(routing_commons.handles, p->id, &cursor));)
        routing_end_handle(h, FERRY_ELOST);
    handles_note_room(routing_commons.handles); /* it may have died while freeing one */
    question_fail_party(p->id);
    *p = (party){0};
}

void router_hand_over(ferry_handle h, party *to) {
    handles_give(routing_commons.handles, h, to ? to->id : OWNER_IN_TRANSIT);
    directory_hand_over(h, to);
}

void router_pack(ferry_out *out) {
    ferry_put_uint(out, bus.tail);
    ferry_put_uint(out, bus.floor);
    ferry_put_bin(out, buffer_bytes(&bus.backlog));
    directory_pack(out);
    question_pack_all(out);
}

void router_unpack(ferry_in *in) {
    bus.tail = ferry_get_u64(in);
    bus.floor = published = ferry_get_u64(in);
    ferry_str backlog = ferry_get_str(in);
    MUST(buffer_append(&bus.backlog, backlog.ptr, backlog.len) == 0);
    directory_unpack(in);
    question_unpack_all(in);
}
