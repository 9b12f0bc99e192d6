/* Whom the outbound connections of other workers trust. */
#pragma once

#include "shared/tls/libssl.h"

#include <ferry.h>

/* Later handshakes trust the authorities in `pem`, or the system's if it is empty. */
void trust_set(ferry_str pem);

/* The client's side of a new connection, or NULL. */
SSL *trust_connect(const char *host);
