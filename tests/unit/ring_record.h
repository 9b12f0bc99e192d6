/* Numbered tasks that fill a whole cell, so that a torn one shows, and the ring tests' memory. */
#pragma once

#include "shared/ipc/task_ring.h"
#include "tests/unit/support.h"

#include <sys/mman.h>

static inline void *shared_zeroes(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static inline task_ring ring_new(uint32_t capacity) {
    return (task_ring){shared_zeroes(task_ring_size(capacity)), capacity};
}

static inline void record_fill(task_cell *cell, uint64_t mark) {
    for (size_t at = 0; at < TASK_INLINE_BYTES; at += sizeof mark)
        memcpy(cell->bytes + at, &mark, sizeof mark);
}

static inline bool record_holds(const task_cell *cell, uint64_t mark) {
    for (size_t at = 0; at < TASK_INLINE_BYTES; at += sizeof mark)
        if (memcmp(cell->bytes + at, &mark, sizeof mark)) return false;
    return true;
}

/* Returns NULL if the ring is full. Numbers start at 1. */
static inline task_cell *record_queue(task_producer *p, uint32_t number) {
    task_cell *cell = task_producer_reserve(p);
    if (!cell) return NULL;
    cell->task = number;
    record_fill(cell, number);
    task_producer_queue(p, cell);
    return cell;
}

static inline void record_answer(task_cell *cell) {
    REQUIRE(cell->task && record_holds(cell, cell->task));
    record_fill(cell, ~(uint64_t)cell->task);
    task_cell_finish(cell);
}

static inline bool record_is_answered(const task_cell *cell) {
    return task_state_phase(cell->state) == TASK_DONE && record_holds(cell, ~(uint64_t)cell->task);
}
