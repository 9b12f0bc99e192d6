/* Gives a connected socket to a TLS worker, for the handshake. */
#pragma once

#include "shared/ipc/channel.h"

void secure_start(channel *master);

/* Closes the socket, and returns a parcel that becomes readable when the handshake has ended; or -1
 * and errno. See worker/tls/parcel.h. */
int secure_begin(int socket, const char *host, uint64_t deadline);
