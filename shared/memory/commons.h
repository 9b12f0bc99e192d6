/* The memory that belongs to the server and outlasts every generation. Its layout follows from
 * settings that only a restart can change. */
#pragma once

#include "shared/bus/handles.h"
#include "shared/bus/stream.h"
#include "shared/config/config.h"
#include "shared/ipc/bell.h"
#include "shared/memory/table.h"

/* Only the master writes these, apart from the marks that ringers leave on its bell.
 *
 * A reader copies a record and then checks that `floor` has not passed it; the master raises
 * `floor` before it overwrites anything. So a reader that is overrun knows, and never uses a torn
 * record. */
typedef struct bus_memory {
    alignas(128) _Atomic uint64_t tail;
    alignas(128) _Atomic uint64_t floor;
    _Atomic bool wants_room;   /* readers wake the master as they advance */
    _Atomic bool polling;      /* it will look at the outboxes within about a millisecond */
    _Atomic bool winding_down; /* the server is stopping, and some worker still has clients */
    alignas(128) bell bell;
} bus_memory;

/* One process's view. */
typedef struct commons {
    bus_memory *bus;
    size_t size;
    handles handles;
    table table;
    stream records;
} commons;

/* Returns a memfd, or -1 and errno. The largest record on the bus is fixed now, by max_message. */
int commons_create(const config *c);

/* Returns 0, or -1 and errno. */
int commons_map(commons *shared, const config *c, int fd);
void commons_unmap(commons *shared);
