/* Detects dead TCP peers. */
#pragma once

#include <stdint.h>

/* Half of `timeout` passes in silence, and half in probes. 0 turns it off. */
void keepalive_set(int socket, uint64_t timeout);
