/* Brings a new generation into service, or leaves everything as it was. The server's first start is
 * a reload with nothing before it. */
#pragma once

#include "master/reload/carry.h"
#include "master/supervise/generation.h"

/* Carries out the requests (see request.h) one at a time, as far as it can now. */
void reload_advance(void);
bool reload_in_progress(void);

/* The server is stopping. */
void reload_abort(void);

/* Returns whether the reload has reported the crash, as the reason for its own failure. */
bool reload_child_crashed(const child *c, const char *report);

void reload_carry(carrier *c);
