/* TLS for a command that connects to a server. */
#pragma once

#include "shared/tls/libssl.h"

/* Shakes hands on a connected socket, which no longer blocks afterwards. The server's certificate
 * must be for `host`, and come from an authority in the file `ca`, or with NULL the system's. */
SSL *dial_tls_start(int socket, const char *host, const char *ca, uint64_t deadline, problem *p);

/* These return what send and recv would. A failure of TLS itself is also put in the problem. */
ssize_t dial_tls_send(SSL *ssl, ferry_str bytes);
ssize_t dial_tls_receive(SSL *ssl, char *room, size_t size, problem *p);

void dial_tls_close(SSL *ssl); /* NULL is harmless */
