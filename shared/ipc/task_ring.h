/* The queue that carries one worker's tasks to the task workers, and their outcomes back. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum task_phase { TASK_FREE, TASK_QUEUED, TASK_CLAIMED, TASK_DONE, TASK_LOST } task_phase;
enum { TASK_INLINE_BYTES = 88 };

/* Bytes that lie in the cell if they fit, and otherwise at `offset` in their writer's arena. */
typedef struct task_payload {
    uint32_t length, offset;
} task_payload;

/* A task keeps one cell from submission until its producer has read the outcome.
 *
 * Any process may be killed or stopped at any instruction, and no other wedges or reads a torn
 * record, because:
 *
 * - `state` says who may write the rest, and every hand-over is one atomic change of it.
 *       FREE    -> QUEUED   the producer, after filling the cell
 *       QUEUED  -> CLAIMED  a consumer, by a compare-and-swap that writes its seat
 *       QUEUED  -> FREE     the producer withdraws, by a compare-and-swap: one of the two wins
 *       CLAIMED -> DONE     the claimer, after writing the result
 *       CLAIMED -> LOST     the master, only after waitpid has shown that the claimer is dead
 *       DONE, LOST -> FREE  the producer, after reading the outcome
 *   So a half-written cell is FREE or CLAIMED, and nobody else reads one of those.
 * - Nothing is read before it is claimed, and no step waits for another process. A cell that a slow
 *   or stopped claimer holds is stepped over on the next lap; a result needs no room of its own.
 * - One store of `tail` publishes. A dead producer's successor starts only after waitpid, frees the
 *   cells that were never published, and collects the rest.
 * - `state` holds the position too, so a consumer that was stopped for a lap claims nothing out of
 *   order. Hence claims are in order, and the producer need not look past the first QUEUED cell. */
typedef struct task_cell {
    alignas(128) _Atomic uint64_t state; /* position << 24 | claimer << 8 | phase */
    uint64_t deadline;
    uint32_t task;
    task_payload args, result;
    int16_t code;
    bool used_bus;          /* the task sent something, which should arrive before its result */
    _Atomic bool cancelled; /* the producer's hint to a running task */
    alignas(8) char bytes[TASK_INLINE_BYTES];
} task_cell;

typedef struct task_ring_memory {
    alignas(128) _Atomic uint64_t tail; /* the producer writes it */
    _Atomic bool polling; /* likewise: it will look within about a millisecond, even if not woken */
    /* Consumers write it. Nothing before it is QUEUED, so a stale value only costs a rescan. */
    alignas(128) _Atomic uint64_t head;
    task_cell cells[];
} task_ring_memory;

/* One process's view. The capacity is private, so no content can lead outside the ring. */
typedef struct task_ring {
    task_ring_memory *memory;
    uint32_t capacity; /* a power of two */
} task_ring;

static inline size_t task_ring_size(uint32_t capacity) {
    return sizeof(task_ring_memory) + capacity * sizeof(task_cell);
}

static inline task_phase task_state_phase(uint64_t state) {
    return (task_phase)(state & 0xff);
}

static inline uint32_t task_state_claimer(uint64_t state) {
    return (state >> 8) & 0xffff;
}

/* How many of the cells have ever been published. */
uint32_t task_ring_used(task_ring ring);

/* For consumers. */
bool task_ring_has_work(task_ring ring);
task_cell *task_ring_claim(task_ring ring, uint32_t claimer);
uint64_t task_cell_finish(task_cell *cell); /* returns the new state */

/* For the master, after waitpid. Returns how many tasks the claimer took with it. */
uint32_t task_ring_sweep(task_ring ring, uint32_t claimer);

/* The producer's private side. */
typedef struct task_producer {
    task_ring ring;
    uint64_t tail, published;
    uint64_t scan;     /* each cell before it is free, passed, or in `running` */
    uint32_t *running; /* indexes of cells */
    uint32_t running_count;
    uint32_t outstanding; /* cells that are not free */
} task_producer;

/* Takes the ring over from a dead predecessor, if it had one. */
void task_producer_init(task_producer *p, task_ring ring);
void task_producer_fini(task_producer *p);

/* A cell to fill and then queue, or NULL if the ring is full. */
task_cell *task_producer_reserve(task_producer *p);
void task_producer_queue(task_producer *p, task_cell *cell);

/* Makes queued cells visible. Returns whether there were any. */
bool task_producer_publish(task_producer *p);

/* Frees the cell if nobody has claimed it, and otherwise marks it cancelled and returns false. */
bool task_producer_withdraw(task_producer *p, task_cell *cell);

/* A DONE or LOST cell, or NULL. The same one comes again until it is passed. A cell that has been
 * passed keeps its outcome, and its place in the ring, until it is freed. */
task_cell *task_producer_outcome(task_producer *p);
void task_producer_pass(task_producer *p, task_cell *cell);
void task_producer_free(task_producer *p, task_cell *cell);

/* Whether tasks were waiting for a consumer when task_producer_outcome last returned NULL. */
static inline bool task_producer_has_unclaimed(const task_producer *p) {
    return p->scan != p->tail;
}
