/* Sends the far ends of plaintext streams to the master, which dispatches them. They go back along
 * the inbox as arrivals, and wait there for as long as no I/O worker has room. */
#pragma once

#include "shared/ipc/arrival.h"
#include "shared/ipc/channel.h"

void handoff_start(channel *master, int inbox);

/* Takes over the socket. */
void handoff_add(int socket, const arrival *a);

void handoff_flush(void);
void handoff_drop_all(void);
