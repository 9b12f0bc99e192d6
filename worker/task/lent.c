/* Large results lie in the task worker's arena, on loan until their submitter has read them. */
#include "shared/base/recycler.h"
#include "worker/task/task.h"

/* A result in this worker's arena, which is in use for as long as its cell keeps that state. */
typedef struct lent_result {
    list link;
    const task_cell *cell;
    uint64_t state;
    task_payload payload;
} lent_result;

static list lent = LIST_INIT(lent);
static recycler spare_results;

void lent_add(const task_cell *cell, uint64_t state, task_payload payload) {
    if (LIKELY(payload.length <= TASK_INLINE_BYTES)) return;
    lent_result *r = recycler_take(&spare_results, sizeof *r);
    *r = (lent_result){{0}, cell, state, payload};
    list_append(&lent, &r->link);
}

void lent_reclaim(bool thorough) {
    LIST_EACH(lent_result, r, &lent, link) {
        if (atomic_load(&r->cell->state) == r->state) {
            if (!thorough) return;
            continue;
        }
        payload_free(r->payload);
        list_remove(&r->link);
        recycler_give(&spare_results, r);
    }
}

/* Results that a dead predecessor left in this arena may not have been read yet. */
static void ring_adopt(task_ring ring) {
    for (uint32_t i = 0, used = task_ring_used(ring); i < used; i++) {
        const task_cell *cell = &ring.memory->cells[i];
        uint64_t state = atomic_load(&cell->state);
        if (task_state_phase(state) != TASK_DONE || task_state_claimer(state) != self.index)
            continue;
        task_payload result = cell->result;
        if (atomic_load(&cell->state) != state) continue;
        payload_adopt(result);
        lent_add(cell, state, result);
    }
}

void lent_adopt(void) {
    for (uint32_t i = 0; i < self.segment.seat_count; i++)
        ring_adopt(segment_ring(&self.segment, i));
}

void lent_forget(void) {
    LIST_EACH(lent_result, r, &lent, link) {
        list_remove(&r->link);
        recycler_give(&spare_results, r);
    }
}
