/* The task ring's protocol. The argument for it stands above task_cell. */
#include "shared/ipc/task_ring.h"

#include "shared/base/must.h"

#include <stdlib.h>

_Static_assert(sizeof(task_cell) == 128, "a cell is two cache lines");

enum { POSITION_SHIFT = 24, PREFETCH_CELLS = 6 };

static task_cell *ring_cell(task_ring ring, uint64_t position) {
    return &ring.memory->cells[position & (ring.capacity - 1)];
}

static uint64_t state_make(uint64_t position, uint32_t claimer, task_phase phase) {
    return position << POSITION_SHIFT | (uint64_t)claimer << 8 | phase;
}

static uint64_t state_with(uint64_t state, task_phase phase) {
    return (state & ~(uint64_t)0xff) | phase;
}

static bool state_is_at(uint64_t state, uint64_t position) {
    return (state ^ position << POSITION_SHIFT) >> POSITION_SHIFT == 0;
}

static bool state_has_outcome(uint64_t state) {
    return task_state_phase(state) >= TASK_DONE;
}

uint32_t task_ring_used(task_ring ring) {
    uint64_t tail = atomic_load(&ring.memory->tail);
    return tail < ring.capacity ? (uint32_t)tail : ring.capacity;
}

bool task_ring_has_work(task_ring ring) {
    return atomic_load(&ring.memory->head) != atomic_load(&ring.memory->tail);
}

task_cell *task_ring_claim(task_ring ring, uint32_t claimer) {
    uint64_t head = atomic_load_explicit(&ring.memory->head, memory_order_acquire);
    uint64_t tail = atomic_load(&ring.memory->tail);
    if (head == tail) return NULL;
    if (tail - head > ring.capacity) head = tail - ring.capacity;

    task_cell *claimed = NULL;
    for (; head != tail && !claimed; head++) {
        task_cell *cell = ring_cell(ring, head);
        if (tail - head > PREFETCH_CELLS)
            __builtin_prefetch(ring_cell(ring, head + PREFETCH_CELLS), 1);
        uint64_t queued = state_make(head, 0, TASK_QUEUED);
        if (atomic_compare_exchange_strong(&cell->state, &queued,
                                           state_make(head, claimer, TASK_CLAIMED)))
            claimed = cell;
    }
    atomic_store_explicit(&ring.memory->head, head, memory_order_release);
    return claimed;
}

uint64_t task_cell_finish(task_cell *cell) {
    uint64_t done = state_with(atomic_load_explicit(&cell->state, memory_order_relaxed), TASK_DONE);
    atomic_store(&cell->state, done);
    return done;
}

uint32_t task_ring_sweep(task_ring ring, uint32_t claimer) {
    uint32_t lost = 0;
    for (uint32_t i = 0, used = task_ring_used(ring); i < used; i++) {
        task_cell *cell = ring_cell(ring, i);
        uint64_t state = atomic_load(&cell->state);
        if (task_state_phase(state) != TASK_CLAIMED || task_state_claimer(state) != claimer)
            continue;
        atomic_store(&cell->state, state_with(state, TASK_LOST));
        lost++;
    }
    return lost;
}

void task_producer_init(task_producer *p, task_ring ring) {
    uint64_t tail = atomic_load(&ring.memory->tail);
    *p =
        (task_producer){ring, tail, tail, tail, must_alloc(ring.capacity * sizeof(uint32_t)), 0, 0};
    atomic_store(&ring.memory->polling, false);

    /* The predecessor's cells all go on the `running` list, the ones still queued too. */
    uint32_t used = task_ring_used(ring);
    for (uint32_t i = 0; i < ring.capacity; i++) {
        task_cell *cell = ring_cell(ring, i);
        uint64_t state = atomic_load(&cell->state);
        if (!state && i >= used) break; /* untouched from here on */
        if (task_state_phase(state) == TASK_FREE) continue;
        bool unpublished = (int64_t)(state - state_make(tail, 0, TASK_FREE)) >= 0;
        if (unpublished)
            atomic_store(&cell->state, state_with(state, TASK_FREE));
        else
            p->running[p->running_count++] = i;
    }
    p->outstanding = p->running_count;
}

void task_producer_fini(task_producer *p) {
    free(p->running);
}

/* Moves `scan` up to the first cell that is queued or has an outcome, and returns the latter. */
static task_cell *producer_advance(task_producer *p) {
    for (; p->scan != p->tail; p->scan++) {
        task_cell *cell = ring_cell(p->ring, p->scan);
        uint64_t state = atomic_load(&cell->state);
        if (!state_is_at(state, p->scan) || task_state_phase(state) == TASK_FREE) continue;
        if (task_state_phase(state) == TASK_QUEUED) break;
        if (state_has_outcome(state)) return cell;
        MUST(p->running_count < p->ring.capacity);
        p->running[p->running_count++] = (uint32_t)(cell - p->ring.memory->cells);
    }
    return NULL;
}

task_cell *task_producer_reserve(task_producer *p) {
    for (; p->tail - p->scan < p->ring.capacity; p->tail++) {
        task_cell *cell = ring_cell(p->ring, p->tail);
        uint64_t state = atomic_load_explicit(&cell->state, memory_order_relaxed);
        if (LIKELY(task_state_phase(state) == TASK_FREE)) return cell;
        if (task_state_phase(state) == TASK_QUEUED) break; /* a predecessor's: do not lap it */
        if (p->outstanding == p->ring.capacity) break; /* stepping on would only wake consumers */
    }
    return NULL;
}

void task_producer_queue(task_producer *p, task_cell *cell) {
    atomic_store_explicit(&cell->cancelled, false, memory_order_relaxed);
    atomic_store_explicit(&cell->state, state_make(p->tail++, 0, TASK_QUEUED),
                          memory_order_release);
    __builtin_prefetch(ring_cell(p->ring, p->tail + PREFETCH_CELLS), 1);
    p->outstanding++;
}

bool task_producer_publish(task_producer *p) {
    if (p->published == p->tail) return false;
    atomic_store(&p->ring.memory->tail, p->published = p->tail);
    return true;
}

bool task_producer_withdraw(task_producer *p, task_cell *cell) {
    uint64_t state = atomic_load(&cell->state);
    if (task_state_phase(state) == TASK_QUEUED &&
        atomic_compare_exchange_strong(&cell->state, &state, state_with(state, TASK_FREE))) {
        p->outstanding--;
        return true;
    }
    atomic_store_explicit(&cell->cancelled, true, memory_order_relaxed);
    return false;
}

task_cell *task_producer_outcome(task_producer *p) {
    /* A cell that is found goes last, where task_producer_pass takes it off. */
    for (uint32_t i = p->running_count; i--;) {
        uint32_t index = p->running[i];
        if (!state_has_outcome(atomic_load(&ring_cell(p->ring, index)->state))) continue;
        p->running[i] = p->running[p->running_count - 1];
        p->running[p->running_count - 1] = index;
        return ring_cell(p->ring, index);
    }
    return producer_advance(p);
}

void task_producer_pass(task_producer *p, task_cell *cell) {
    if (p->running_count && cell == ring_cell(p->ring, p->running[p->running_count - 1]))
        p->running_count--;
    else
        __builtin_prefetch(ring_cell(p->ring, ++p->scan + PREFETCH_CELLS), 1);
}

void task_producer_free(task_producer *p, task_cell *cell) {
    uint64_t state = atomic_load_explicit(&cell->state, memory_order_relaxed);
    atomic_store_explicit(&cell->state, state_with(state, TASK_FREE), memory_order_release);
    p->outstanding--;
}
