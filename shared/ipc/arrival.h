/* A new connection on its way from the master to a worker. A packet on a worker's inbox is an array
 * of these, with the sockets in the same order. It stands alone, so the master can take it back. */
#pragma once

#include <stdint.h>

enum { ARRIVAL_BATCH = 32 };

typedef struct peer {
    uint8_t address[16];
    uint16_t port, family;
} peer;

typedef struct arrival {
    uint32_t listener; /* its index in the worker's configuration */
    peer peer;
} arrival;
