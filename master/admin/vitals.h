/* How the server and its workers are doing, as every report tells it. No worker is asked. */
#pragma once

#include "master/supervise/generation.h"

typedef struct vitals {
    uint64_t connections;
    uint64_t tasks;  /* that it has submitted, with no outcome yet */
    uint64_t queued; /* those of them that no task worker has taken */
    uint64_t memory;
    uint64_t busy_ns;
    uint64_t lag_ms; /* its longest turn in this second and the last, or the one it is stuck in */
    uint64_t up;     /* 1 if it is serving, and is not stalled */
} vitals;

/* Whether reports list it. */
static inline bool vitals_cover(const child *c) {
    return c->state != CHILD_ABSENT && c->role != LAUNCH_TRIAL;
}

vitals vitals_of(const child *c);

/* Why a new connection would not be served now, or NULL if it would. */
const char *vitals_obstacle(void);
