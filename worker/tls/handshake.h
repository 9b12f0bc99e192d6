/* Takes a client from its first byte to a relay whose plaintext is on its way to an I/O worker. */
#pragma once

#include "shared/ipc/arrival.h"
#include "shared/tls/site.h"
#include "worker/tls/relay.h"

/* Takes over the socket. Returns false if it had to close it for lack of memory. */
bool handshake_start(int socket, site *s, const arrival *a);

/* For the turn: takes the next step of those whose sockets are ready, within the budget. */
bool handshake_has_work(void);
void handshake_run(void);

void handshake_drop_all(void);
