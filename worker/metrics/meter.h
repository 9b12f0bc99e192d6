/* Counts every call of a method, route or task, and times a sample of them. */
#pragma once

#include "shared/codec/writer.h"
#include "shared/memory/meter.h"
#include "worker/module/registry.h"

/* An entry's meter until its first use. Every call on it is due to be timed. */
extern meter meter_unclaimed;

/* Until this, and in workers that never call it, nothing is published. */
void meter_start(void);

/* The entry's own meter, which this claims if need be. */
meter *meter_of(const entry *e);

static inline void meter_add(_Atomic uint64_t *word, uint64_t amount) {
    uint64_t value = atomic_load_explicit(word, memory_order_relaxed) + amount;
    atomic_store_explicit(word, value, memory_order_relaxed);
}

/* Counts a call. If it returns true, meter_begin must follow. */
static inline bool meter_count(meter *m) {
    m->count++;
    return --m->untimed < 0;
}

/* Returns a stopwatch for meter_end, or 0 if the call is not to be timed after all. */
uint64_t meter_begin(uint32_t id);
void meter_end(uint32_t id, uint64_t stopwatch);

/* Counts a failed call. An id of 0 is harmless. */
void meter_fail(uint32_t id);

/* Tells the master what the ids mean: [[id, kind, module, name, help]...]. */
void meter_introduce(ferry_out *out);
