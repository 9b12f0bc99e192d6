/* Who this worker is, and whose code it is running at this moment. */
#pragma once

#include "shared/memory/commons.h"
#include "shared/memory/segment.h"

typedef struct conn conn;

typedef struct identity {
    ferry_role role;
    uint32_t generation;
    bool in_service; /* its generation had clients before it started */
    bool finishing;  /* it has been told to finish its work and exit */
    const config *config;
    segment segment;
    commons commons;
    uint32_t id; /* names it on the bus */
    int master_bell;
    uint32_t index; /* of its seat */
    seat *seat;
    const int *bells; /* the eventfd of every seat */
    conn *conn;       /* whose callback is running, or NULL */
} identity;

extern identity self;

/* True on the thread that runs the callbacks. */
extern _Thread_local bool self_on_loop;

#define self_count(name) counters_add(&self.seat->counters, COUNTER_##name, 1)

/* The connection and the registered thing that a stretch of module code runs for. The first gets
 * pinned by futures, and the second gets named if the code stalls or crashes. */
typedef struct scope {
    conn *conn;
    uint32_t activity;
} scope;

static inline scope scope_now(void) {
    return (scope){self.conn, atomic_load_explicit(&self.seat->activity, memory_order_relaxed)};
}

/* Returns the scope to put back afterwards. */
static inline scope scope_switch(scope next) {
    scope outer = scope_now();
    self.conn = next.conn;
    atomic_store_explicit(&self.seat->activity, next.activity, memory_order_relaxed);
    return outer;
}
