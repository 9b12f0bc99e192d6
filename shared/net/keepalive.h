/* Detects dead TCP peers. */
#pragma once

#include <stdint.h>

/* Half of `timeout` passes in silence, and half in probes. 0 turns it off. The kernel probes only
 * while it holds no output. TCP_USER_TIMEOUT would cover the rest, but also ends a live peer that
 * has stopped reading. */
void keepalive_set(int socket, uint64_t timeout);
