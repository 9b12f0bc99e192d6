/* Listening sockets that systemd has bound. They stay systemd's: the master keeps each for as long
 * as it runs, lends it to whichever listener names its address, and never removes its path. */
#pragma once

#include "master/reload/carry.h"

/* Call before anything else opens a descriptor. */
void activation_start(void);

/* The socket with that address and type, which the caller must not close, or -1. */
int activation_find(const struct sockaddr_storage *address, int type);

bool activation_owns_path(const char *path);

/* Warns of those that nothing has ever asked for, since their clients would wait unanswered. */
void activation_warn_of_unused(void);

void activation_carry(carrier *c);
