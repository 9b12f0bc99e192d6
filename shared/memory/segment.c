/* Lays out a generation's shared memory. Every process derives the layout from the configuration,
 * never from the memory itself. */
#include "shared/memory/segment.h"

#include "shared/codec/scan.h"
#include "shared/memory/memfd.h"

#include <sys/mman.h>
#include <sys/param.h>

enum {
    ALIGNMENT = 1 << 16,
    SMALLEST_ARENA = 64 << 20,
    MESSAGES_PER_ARENA = 8,
    OUTBOX_BYTES = 256 << 10
};

static size_t largest_message(const config *c) {
    uint64_t largest = c->limits.max_message;
    for (size_t i = 0; i < c->listener_count; i++)
        largest = MAX(largest, c->listeners[i].limits.max_message);

    return largest;
}

size_t segment_largest_payload(const config *c) {
    size_t largest = largest_message(c);
    return largest + scan_allowance(largest) + PAYLOAD_ALLOWANCE;
}

segment segment_plan(const config *c) {
    size_t largest = largest_message(c);
    segment s = {
        .task_seats = (uint32_t)c->task_workers,
        .seat_count = (uint32_t)(c->task_workers + c->workers + SEGMENT_SPARE_SEATS),
        .ring_capacity = (uint32_t)power_of_two_from(c->task_queue),
        .largest_payload = segment_largest_payload(c),
        .arena_size = power_of_two_from(MAX(SMALLEST_ARENA, largest * MESSAGES_PER_ARENA)),
    };
    size_t front =
        s.seat_count * (sizeof(seat) + sizeof(outbox_memory) + task_ring_size(s.ring_capacity));
    s.meters_at = roundup(front, (size_t)ALIGNMENT);
    s.outboxes_at = s.meters_at + s.seat_count * sizeof(meter) * METERS_PER_SEAT;
    s.outbox_size = OUTBOX_BYTES + stream_overhang_for(s.largest_payload);
    s.size = s.outboxes_at + s.seat_count * (s.outbox_size + s.arena_size);
    return s;
}

outbox segment_outbox(const segment *s, uint32_t index) {
    outbox_memory *heads = (outbox_memory *)segment_ring(s, s->seat_count).memory;
    return (outbox){heads + index,
                    {s->memory + s->outboxes_at + index * s->outbox_size, OUTBOX_BYTES,
                     s->outbox_size - OUTBOX_BYTES}};
}

segment segment_plan_tls(const config *c) {
    return (segment){.seat_count = (uint32_t)c->tls_workers, .size = c->tls_workers * sizeof(seat)};
}

int segment_create(segment plan) {
    return memfd_zeroed("ferry-generation", plan.size);
}

int segment_map(segment *s, segment plan, int fd) {
    *s = plan;
    s->memory = memfd_map(fd, s->size);
    return s->memory ? 0 : -1;
}

void segment_unmap(segment *s) {
    if (s->memory) munmap(s->memory, s->size);
    s->memory = NULL;
}
