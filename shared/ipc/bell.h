/* Wakes another process, with a system call only if it sleeps.
 *
 * The owner announces BELL_ASLEEP, looks for work once more, and only then sleeps on its eventfd.
 * A ringer publishes its work and then reads the state. Both sides are sequentially consistent, so
 * either the owner sees the work or the ringer sees the announcement.
 *
 * A ringer writes the eventfd first and marks the bell awake afterwards, so one that is killed or
 * stopped in between silences nobody. Every announcement has a new number, so a late mark cannot
 * hide a later sleep. For a ringer that dies before it rings, the master rings every bell. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/eventfd.h>

typedef enum bell_mode { BELL_AWAKE, BELL_SPINNING, BELL_ASLEEP } bell_mode;
enum { BELL_MODE_MASK = 3 };

typedef struct bell {
    _Atomic uint64_t state; /* the announcement's number, then two bits of mode */
    _Atomic int cpu;        /* where the owner last ran: a hint for spinning and batching */
} bell;

static inline bell_mode bell_mode_of(const bell *b) {
    return (bell_mode)(atomic_load(&b->state) & BELL_MODE_MASK);
}

/* Only the owner announces. */
static inline void bell_announce(bell *b, bell_mode mode) {
    uint64_t state = atomic_load_explicit(&b->state, memory_order_relaxed);
    if ((state & BELL_MODE_MASK) == mode && mode != BELL_ASLEEP) return;
    atomic_store(&b->state, (state | BELL_MODE_MASK) + 1 + mode);
}

/* Returns whether the owner was asleep. */
static inline bool bell_ring(bell *b, int eventfd) {
    uint64_t state = atomic_load(&b->state);
    if ((state & BELL_MODE_MASK) != BELL_ASLEEP) return false;
    eventfd_write(eventfd, 1);
    atomic_compare_exchange_strong(&b->state, &state, state & ~(uint64_t)BELL_MODE_MASK);
    return true;
}
