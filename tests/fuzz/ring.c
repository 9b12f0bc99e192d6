/* A task ring that has been scribbled on, as the task workers and the master read it. The input is
 * triples: a cell or the ring's head, an offset in it, and the byte to put there. */
#include "shared/ipc/task_ring.h"
#include "tests/fuzz/fuzz.h"
#include "worker/task/task.h"

#include <stdlib.h>

enum { CAPACITY = 4, CLAIMER = 1 };

static task_ring ring_full(void) {
    size_t size = task_ring_size(CAPACITY);
    task_ring ring = {aligned_alloc(alignof(task_cell), size), CAPACITY};
    MUST(ring.memory);
    memset(ring.memory, 0, size);
    task_producer producer;
    task_producer_init(&producer, ring);
    for (task_cell *cell; (cell = task_producer_reserve(&producer));)
        task_producer_queue(&producer, cell);
    task_producer_publish(&producer);
    task_producer_fini(&producer);
    return ring;
}

static void payload_check(const task_cell *cell) {
    ferry_str bytes = payload_bytes(cell, cell->args, 0);
    const char *start = segment_arena(&self.segment, 0);
    if (bytes.ptr == cell->bytes)
        MUST(bytes.len <= sizeof cell->bytes);
    else if (bytes.ptr)
        MUST(bytes.ptr >= start && bytes.ptr + bytes.len <= start + self.segment.arena_size);
}

void fuzz_ring(ferry_str input) {
    if (!self.config) fuzz_start(mirror_init, NULL); /* for its arena, which is never written */
    task_ring ring = ring_full();
    while (input.len) {
        size_t at = input_byte(&input) % 8 * sizeof(task_cell);
        at += input_byte(&input) % sizeof(task_cell);
        ((char *)ring.memory)[at % task_ring_size(CAPACITY)] = (char)input_byte(&input);
    }
    bool claimed[CAPACITY] = {0};
    uint32_t count = 0;
    for (task_cell *cell; (cell = task_ring_claim(ring, CLAIMER)); count++) {
        size_t index = (size_t)(cell - ring.memory->cells);
        MUST(index < CAPACITY && !claimed[index]);
        claimed[index] = true;
        payload_check(cell);
    }
    MUST(!task_ring_has_work(ring));
    uint32_t lost = task_ring_sweep(ring, CLAIMER);
    MUST(lost <= CAPACITY && (lost >= count || task_ring_used(ring) < CAPACITY));
    MUST(task_ring_sweep(ring, CLAIMER) == 0);
    free(ring.memory);
}
