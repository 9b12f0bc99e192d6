/* One connection of the load generator. Any surprise ends the process with a message: a figure from
 * a server that answers wrongly is worthless. */
#pragma once

#include "tests/bench/address.h"
#include "tests/bench/script.h"

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

struct client {
    int fd;
    SSL *tls;
    SSL_SESSION *session;            /* what the next connection resumes, or NULL */
    const struct exchange *exchange; /* NULL while the server owes nothing */
    size_t sent, received;
    uint64_t due_ns; /* the caller's: when the exchange should have begun */
};

/* Connects, and adds the socket to `epoll`. `tls` may be NULL. */
void client_open(struct client *client, int epoll, const struct address *target, SSL_CTX *tls);
/* Has the next connection resume this one's session. Call it before closing. */
void client_keep_session(struct client *client);
void client_close(struct client *client);

/* Sends the request and expects the reply. */
void client_ask(struct client *client, const struct exchange *exchange);
/* Expects the reply to a request that another connection sends. */
void client_expect(struct client *client, const struct exchange *exchange);
/* Handles epoll's events; true when they complete the reply. */
bool client_advance(struct client *client, uint32_t events);
