/* The TLS workers. A pool is a generation with TLS seats alone, and no listeners of its own. It is
 * handed on from one generation to the next, and follows the snapshot of the one that it serves. */
#pragma once

#include "master/reload/carry.h"
#include "master/supervise/generation.h"

/* Gives a new generation its `tls`: none if it needs none, and the current one if that fits. */
int pool_provide(generation *g, problem *p);

/* Starts, updates and stops its workers as they are due. Returns whether it is still needed. */
bool pool_advance(generation *pool);

/* MESSAGE_SECURE: passes it to a TLS worker, and starts the first if need be. */
void pool_secure(child *from, message *m);

bool pool_is_ready(const generation *pool);

/* After the generations. Pools that come through an upgrade serve no later generation. */
void pool_carry(carrier *c);
