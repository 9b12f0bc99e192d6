/* The listener for /metrics, /healthz and /readyz. The master serves it, so it answers whatever
 * state the workers are in. */
#pragma once

#include "master/reload/carry.h"

/* Does nothing if the configuration has no `admin`. */
int admin_start(const config *c, problem *p);
void admin_stop(void);

/* With the port that was really bound; NULL if there is no such listener. */
const char *admin_url(void);

/* Takes the socket and its clients across an upgrade. */
void admin_carry(carrier *c);
