/* How the server and its workers are doing, from shared memory and the master's own records. */
#include "master/admin/vitals.h"

#include "master/master.h"
#include "master/supervise/child.h"
#include "master/supervise/watchdog.h"
#include "shared/base/clock.h"

#include <sys/param.h>

static uint64_t child_queued(const child *c) {
    if (c->role == LAUNCH_TLS) return 0;
    task_ring ring = segment_ring(&c->generation->segment, c->index);
    uint64_t head = ring.memory->head, tail = ring.memory->tail;
    return MIN(tail - head, ring.capacity);
}

static uint64_t child_lag(const child *c) {
    uint64_t lag = c->watch.still_for, second = clock_ms() / 1000;
    for (size_t i = 0; i < COUNT_OF(c->seat->longest_turn); i++) {
        uint64_t longest = c->seat->longest_turn[i];
        if ((longest >> 32) + 1 >= second) lag = MAX(lag, (uint32_t)longest);
    }
    return lag;
}

vitals vitals_of(const child *c) {
    return (vitals){.connections = c->seat->connections,
                    .tasks = c->seat->tasks,
                    .queued = child_queued(c),
                    .memory = watchdog_memory(c),
                    .busy_ns = c->seat->busy,
                    .lag_ms = child_lag(c),
                    .up = c->state >= CHILD_READY && c->state <= CHILD_STOPPING && !c->stalled};
}

static bool generation_has_room(generation *g) {
    CHILD_EACH(c, g) {
        if (child_room(c)) return true;
    }
    return false;
}

const char *vitals_obstacle(void) {
    if (master.stopping) return "stopping";
    if (!generation_current) return "starting";
    if (!generation_has_room(generation_current))
        return "every I/O worker is down, stalled or full";
    if (generation_current->tls && !generation_has_room(generation_current->tls))
        return "every TLS worker is down, stalled or full";
    return NULL;
}
