/* Chooses a worker for each new connection, and sends it there. */
#pragma once

#include "master/supervise/generation.h"
#include "shared/ipc/arrival.h"

/* Who first gets the connections of a listener that is being served: I/O or TLS workers. */
generation *dispatch_first_stop(const listener *l);

/* How many connections its workers could be sent now. 0 for NULL. */
size_t dispatch_room(generation *g);

/* The same for the current generation, less the room that moving connections will need. */
size_t dispatch_room_for_newcomers(void);

/* Takes over the socket. The master has space for a whole batch whenever it holds none. */
void dispatch_hold(int fd, listener *l, arrival a);

/* Sends on what the master holds. Returns whether all of it has gone. */
bool dispatch_hand_out(void);

/* The same, and then with the TLS workers' parcels, and what dead or stalled workers have not read.
 * Returns whether a held connection or a parcel is left waiting. */
bool dispatch_pump(void);

/* Whether the master holds no connection. */
bool dispatch_is_empty(void);

/* Whether connections wait in the inbox of a seat that has no worker. */
bool dispatch_has_stranded(const generation *g);
