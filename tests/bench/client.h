/* One connection of the load generator. Any surprise ends the process with a message: a figure from
 * a server that answers wrongly is worthless. */
#pragma once

#include "tests/bench/script.h"

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

struct client {
    int fd;
    SSL *tls;
    const struct exchange *exchange; /* NULL while the server owes nothing */
    size_t sent, received;
    uint64_t due_ns; /* the caller's: when the exchange should have begun */
};

/* Connects to a loopback port and adds the socket to `epoll`. `tls` may be NULL. */
void client_open(struct client *client, int epoll, uint16_t port, SSL_CTX *tls);
void client_close(struct client *client);

/* Sends the request and expects the reply. */
void client_ask(struct client *client, const struct exchange *exchange);
/* Expects the reply to a request that another connection sends. */
void client_expect(struct client *client, const struct exchange *exchange);
/* Handles epoll's events; true when they complete the reply. */
bool client_advance(struct client *client, uint32_t events);
