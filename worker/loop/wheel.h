/* The worker's one timer structure. Starting and stopping a timer take constant time. */
#pragma once

#include "shared/base/list.h"

#include <stdint.h>

/* Set `fire`, and zero the rest. */
typedef struct timer {
    list link;
    uint64_t deadline;
    void (*fire)(struct timer *t);
} timer;

static inline bool timer_running(const timer *t) {
    return t->link.next;
}

static inline void timer_stop(timer *t) {
    if (!timer_running(t)) return;
    list_remove(&t->link);
    t->link.next = NULL;
}

/* Starts it, or starts it anew. A deadline that has passed fires in the next wheel_run. */
void timer_start(timer *t, uint64_t deadline);

/* No timer is due before this. UINT64_MAX if none is running. */
uint64_t wheel_next(void);

/* Fires the timers that are due, earliest first. */
void wheel_run(uint64_t now);
