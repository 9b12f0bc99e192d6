/* This worker's way onto the bus. */
#include "worker/bus/outbox.h"

#include "worker/bus/presence.h"
#include "worker/loop/turn.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Only timers and actors, which no pause holds back, can make the backlog this long. */
enum { LONGEST_BACKLOG = 64 << 20, WAIT_MS = 100 };

static const courier *carrier;
static outbox_memory *box;
static stream_writer writer;
static uint64_t sent, published, announced;
static buffer paused; /* pointers to connections */
static bool overhang_used;

static uint64_t outbox_raise_floor(uint64_t needed) {
    return atomic_load(&box->head);
}

static void outbox_publish(void) {
    if (published != writer.tail) atomic_store(&box->tail, published = writer.tail);
}

static void outbox_flush(void) {
    outbox_publish();
    if (announced == published) return;
    announced = published;
    carrier->wake();
}

static bool backlog_is_gone(void) {
    bool gone = stream_catch_up(&writer);
    outbox_flush();
    return gone;
}

static bool all_are_on_bus(void) {
    return backlog_is_gone() && atomic_load(&box->on_bus) == sent;
}

static void outbox_block_until(bool (*done)(void)) {
    bool waiting = atomic_exchange(&box->waiting, true);
    carrier->wait(done);
    box->waiting = waiting;
}

void outbox_wait_until_on_bus(void) {
    outbox_block_until(all_are_on_bus);
}

/* A task may run on for long, so it publishes at once. It wakes the master only if that is not
 * about to look anyway, or the ring is filling. */
static void task_sent(void) {
    outbox_publish();
    if (UNLIKELY(writer.backlog.data))
        outbox_block_until(backlog_is_gone);
    else if (!self.commons.bus->polling || published - announced > writer.stream.size / 2)
        outbox_flush();
}

static void loop_sent(conn *c) {
    if (c) presence_of(c)->sent = sent;
    if (LIKELY(!writer.backlog.data)) return;
    box->waiting = true;
    if (!c || (c->pauses & PAUSE_BUS) || buffer_append(&paused, &c, sizeof(conn *))) return;
    conn_pin(c);
    conn_pause(c, PAUSE_BUS);
}

static int outbox_put(const record *r) {
    if (UNLIKELY(stream_put(&writer, r))) return FERRY_ENOMEM;
    overhang_used |= r->payload.len > writer.stream.size;
    sent++;
    if (self.role == FERRY_TASK_WORKER)
        task_sent();
    else
        loop_sent(self.conn);
    return 0;
}

void outbox_post(const record *r) {
    MUST(outbox_put(r) == 0);
}

bool outbox_refuses(void) {
    if (LIKELY(buffer_length(&writer.backlog) <= LONGEST_BACKLOG)) return false;
    self_count(bus_refused);
    return true;
}

int outbox_send(const record *r) {
    if (UNLIKELY(!self_on_loop || !box)) return FERRY_EROLE;
    if (UNLIKELY(r->payload.len > outbox_largest_payload() || r->name.len > RECORD_LONGEST_NAME))
        return FERRY_ETOOBIG;
    if (UNLIKELY(outbox_refuses())) return FERRY_EBUSY;
    self_count(bus_messages);
    return outbox_put(r);
}

void outbox_wake_master(void) {
    carrier->wake();
}

void outbox_hurry(void) {
    if (atomic_exchange(&box->urgent, sent) != sent) carrier->wake();
}

size_t outbox_largest_payload(void) {
    return MIN(self.segment.largest_payload, stream_largest_payload(self.commons.records));
}

uint64_t outbox_sent(void) {
    return sent;
}

uint64_t outbox_taken(void) {
    return box ? atomic_load(&box->taken) : 0;
}

static bool outbox_has_work(void) {
    return announced != writer.tail || stream_can_catch_up(&writer);
}

static void outbox_run(void) {
    if (LIKELY(!box->waiting) || !stream_catch_up(&writer)) return;
    box->waiting = false;
    for (conn *c; buffer_length(&paused); buffer_consume(&paused, sizeof(conn *))) {
        memcpy(&c, buffer_bytes(&paused).ptr, sizeof(conn *));
        conn_resume(c, PAUSE_BUS);
        conn_unpin(c);
    }
}

static bool outbox_unfinished(void) {
    return writer.backlog.data;
}

static void outbox_tidy(void) {
    if (!overhang_used || outbox_taken() != sent) return;
    madvise(writer.stream.memory + writer.stream.size, writer.stream.overhang, MADV_REMOVE);
    overhang_used = false;
}

void outbox_start(const courier *c) {
    static turn_source source = {outbox_has_work,   outbox_run,  outbox_flush,
                                 outbox_unfinished, outbox_tidy, NULL};
    outbox own = segment_outbox(&self.segment, self.index);
    carrier = c;
    box = own.memory;
    writer = (stream_writer){.stream = own.records, .raise_floor = outbox_raise_floor};
    sent = published = announced = 0;
    turn_add_source(&source);
}

void outbox_stop(void) {
    outbox_flush();
    buffer_free(&writer.backlog);
    box = NULL;
}

static void master_wake(void) {
    bell_ring(&self.commons.bus->bell, self.master_bell);
}

static void master_wait(bool (*done)(void)) {
    struct pollfd bell_fd = {self.bells[self.index], POLLIN, 0};
    for (eventfd_t count; bell_announce(&self.seat->bell, BELL_ASLEEP), !done();)
        if (poll(&bell_fd, 1, WAIT_MS) > 0) eventfd_read(bell_fd.fd, &count);
    bell_announce(&self.seat->bell, BELL_AWAKE);
}

const courier master_courier = {master_wake, master_wait};
