/* How large a sender's next batch may be, and how long it waits before offering it. */
#pragma once

#include "shared/ipc/channel.h"

#include <sys/param.h>

enum { PACE_BYTES = 4 << 20, PACE_LONGEST_DELAY_MS = 100 };

typedef struct pace {
    uint32_t limit, largest, delay_ms;
} pace;

/* Several batches for each receiver let the master spread them evenly. */
static inline pace pace_for(uint32_t connections, uint32_t receivers, uint32_t descriptor_limit) {
    uint32_t most = MIN(CHANNEL_FDS, descriptor_limit / 16);
    uint32_t size = MAX(MIN(connections / receivers / 16, most), 1);
    return (pace){size, size, 0};
}

static inline bool pace_has_room(const pace *p, uint32_t connections, size_t bytes) {
    return connections < p->limit && bytes < PACE_BYTES;
}

/* Smaller batches get past a shortage of descriptors. They grow again, because the cause may only
 * have been a trial worker that was still starting. */
static inline void pace_adjust(pace *p, verdict result) {
    if (result == VERDICT_TAKEN && p->limit < p->largest) p->limit++;
    if (result == VERDICT_RETRY && p->delay_ms > 8) p->limit -= p->limit / 2;
    p->delay_ms = result == VERDICT_RETRY ? MIN(p->delay_ms * 2 + 2, PACE_LONGEST_DELAY_MS) : 0;
}
