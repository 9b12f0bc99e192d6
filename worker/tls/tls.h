/* A TLS worker: it shakes hands for new connections, and hands them on with their keys. */
#pragma once

#include "shared/base/problem.h"
#include "shared/ipc/channel.h"

int tls_start(channel *master, int inbox, problem *p);

/* MESSAGE_CERTIFY. Handshakes that have begun end under the settings that they began with. */
void tls_certify(ferry_in *in);

/* MESSAGE_SECURE. */
void tls_secure(message *m);

/* Drops the handshakes, since nobody is left to serve them. */
void tls_stop(void);
