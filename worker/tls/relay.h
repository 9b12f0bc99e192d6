/* Carries bytes both ways between a TLS connection and a plaintext socket. It does not care which
 * side of the handshake it is on, or where the plaintext goes. */
#pragma once

#include "shared/tls/libssl.h"

#include <uv.h>

typedef struct relay relay;

/* Until relay_join, the owner hears when the socket is ready for what it has asked. */
typedef void relay_ready(void *owner);

/* Takes over both, and on failure frees them and returns NULL. */
relay *relay_new(int socket, SSL *ssl, relay_ready *ready, void *owner);

/* For the owner, during the handshake. `events` are libuv's. */
void relay_wait(relay *r, int events);

/* Takes over the plaintext socket. From now on the relay has no owner, and ends by itself. */
void relay_join(relay *r, int plaintext, uint64_t close_timeout);

/* For an owner that gives up. An alert that has been sent still reaches the peer. */
void relay_dismiss(relay *r);

uint32_t relay_count(void);

/* Ends every relay, none of which may have an owner. Returns how many had output to deliver. */
uint32_t relay_cut_all(void);
