/* Publishes how busy the loop is, and how long it has kept events waiting. */
#pragma once

#include "worker/metrics/meter.h"
#include "worker/self.h"

enum { LAG_LEAST_NS = 1000000, LAG_SLOW_TURN_MS = 10 };

/* Both times are nanoseconds. */
static inline void lag_note_turn(uint64_t began, uint64_t ended) {
    meter_add(&self.seat->busy, ended - began);
    if (LIKELY(ended - began < LAG_LEAST_NS) || self.role == FERRY_TASK_WORKER) return;
    uint64_t second = ended / 1000000000, length = (uint32_t)((ended - began) / 1000000);
    _Atomic uint64_t *longest = &self.seat->longest_turn[second & 1];
    if ((second << 32 | length) > *longest) *longest = second << 32 | length;
    if (length >= LAG_SLOW_TURN_MS) self_count(turns_slow);
}
