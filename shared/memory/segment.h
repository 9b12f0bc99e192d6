/* The memory that one generation's workers share with each other and the master. It has a seat, a
 * task ring, meters, an outbox and an arena for each worker. Only pages that are used take memory.
 */
#pragma once

#include "shared/bus/stream.h"
#include "shared/config/config.h"
#include "shared/ipc/bell.h"
#include "shared/ipc/task_ring.h"
#include "shared/memory/counter.h"
#include "shared/memory/meter.h"

/* Grows when shared memory, or a message between processes, changes so that an older build could
 * not take part. An upgrade needs the same number on both sides. */
enum { LAYOUT_VERSION = 2 };

/* The seat's worker writes its seat, and the master resets it between two workers. The
 * master takes each field as a hint: none is used as an index or a length unchecked. */
typedef struct seat {
    alignas(128) bell bell;
    alignas(128) _Atomic uint64_t turn;     /* odd while the worker is not waiting */
    _Atomic uint32_t activity;              /* the id of the module code that is running, or 0 */
    _Atomic uint32_t tasks;                 /* submitted, with no outcome yet */
    _Atomic uint64_t task_deadline;         /* of the task that is running, or 0 */
    _Atomic uint64_t busy;                  /* nanoseconds spent in turns */
    _Atomic uint64_t longest_turn[2];       /* in an even and an odd second: second << 32 | ms */
    _Atomic uint32_t meters;                /* how many it has claimed */
    alignas(128) _Atomic uint64_t arrivals; /* read from the inbox so far */
    _Atomic uint64_t dispatched;            /* put there so far: the master's one field */
    _Atomic uint32_t connections, capacity;
    _Atomic uint32_t clients; /* of the connections, those that are not outbound */
    alignas(128) _Atomic uint64_t bus_position;
    _Atomic uint64_t bus_needs; /* earlier, if it must replay the bus for a moving connection */
    _Atomic bool on_bus;
    alignas(128) counters counters; /* they carry on from one worker to the next */
} seat;

typedef struct outbox_memory {
    alignas(128) _Atomic uint64_t tail; /* the worker writes these */
    _Atomic uint64_t urgent;            /* a move waits until this many records are taken */
    _Atomic bool waiting;               /* wake it when the next three change */
    alignas(128) _Atomic uint64_t head; /* the master writes these */
    _Atomic uint64_t taken;             /* how many records have their place in the bus's order */
    _Atomic uint64_t on_bus;            /* how many of those can be read there */
} outbox_memory;

typedef struct outbox {
    outbox_memory *memory;
    stream records;
} outbox;

/* One process's view. The task workers have the first seats. */
typedef struct segment {
    char *memory;
    size_t size, arena_size, largest_payload;
    size_t meters_at, outboxes_at, outbox_size;
    uint32_t seat_count, task_seats, ring_capacity;
} segment;

/* Beside a seat for each worker, there is one for a trial worker and one for a renewal. */
enum { SEGMENT_SPARE_SEATS = 2 };

/* What may come with a payload of max_message bytes, such as the head of its request. */
enum { PAYLOAD_ALLOWANCE = 128 * 1024 };

/* The most that a task or a message on the bus may carry. */
size_t segment_largest_payload(const config *c);

/* Layouts with no memory yet. That of TLS workers has nothing but their seats. */
segment segment_plan(const config *c);
segment segment_plan_tls(const config *c);

/* Returns a memfd of the right size, or -1 and errno. */
int segment_create(segment plan);

/* Returns 0, or -1 and errno. */
int segment_map(segment *s, segment plan, int fd);
void segment_unmap(segment *s);

static inline seat *segment_seat(const segment *s, uint32_t index) {
    return (seat *)s->memory + index;
}

static inline task_ring segment_ring(const segment *s, uint32_t index) {
    char *rings = (char *)segment_seat(s, s->seat_count);
    return (task_ring){(task_ring_memory *)(rings + index * task_ring_size(s->ring_capacity)),
                       s->ring_capacity};
}

static inline meter *segment_meters(const segment *s, uint32_t index) {
    return (meter *)(s->memory + s->meters_at) + (size_t)index * METERS_PER_SEAT;
}

outbox segment_outbox(const segment *s, uint32_t index);

static inline char *segment_arena(const segment *s, uint32_t index) {
    return s->memory + s->size - (s->seat_count - index) * s->arena_size;
}
