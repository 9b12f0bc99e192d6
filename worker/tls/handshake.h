/* Takes a connection from its first byte to a parcel for the worker that will serve it. */
#pragma once

#include "shared/ipc/arrival.h"
#include "shared/ipc/channel.h"
#include "shared/tls/site.h"

/* Clients' parcels go back along the inbox as arrivals, and the master is told of them. */
void handshake_start(channel *master, int inbox);

/* The server's side, for a new client. Takes over the socket. */
void handshake_accept(int socket, site *s, const arrival *a);

/* The client's side, for another worker, which holds the far end of `parcel`. Takes over both. */
void handshake_connect(int socket, int parcel, const char *host, uint64_t deadline);

void handshake_drop_all(void);
