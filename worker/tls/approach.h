/* The client's side of a handshake, for another worker's outbound connection. */
#pragma once

#include "shared/config/config.h"

/* Later handshakes trust the authorities in `pem`, or the system's if it is empty. */
void approach_trust(const config *c, ferry_str pem);

/* Takes over both sockets. The plaintext starts with the session's details, or with the failure. */
void approach_start(int socket, int plaintext, const char *host, uint64_t deadline);

void approach_drop_all(void);
