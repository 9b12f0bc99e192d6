/* Gives a connected socket to a TLS worker, so that the session outlives this worker. */
#pragma once

#include "shared/ipc/channel.h"

void secure_start(channel *master);

/* Closes the socket, and returns this worker's end of the plaintext, or -1 and errno. That becomes
 * readable when the handshake has ended: see shared/tls/plaintext.h. */
int secure_begin(int socket, const char *host, uint64_t deadline);
