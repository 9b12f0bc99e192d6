/* Takes new connections from the master. */
#pragma once

#include "shared/ipc/arrival.h"

#include <stdbool.h>

/* What a kind of worker does with them. */
typedef struct inbox_taker {
    void (*prepare)(void);                      /* before each batch is taken; optional */
    bool (*take)(int socket, const arrival *a); /* false if it had to close the socket */
    uint64_t most;                              /* connections; 0 for no limit of its own */
} inbox_taker;

/* Also tells the master how many connections this worker has room for. */
void inbox_start(int socket, inbox_taker chosen);

/* Takes everything that is waiting. */
void inbox_drain(void);
