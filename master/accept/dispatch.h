/* Accepts connections, and hands each to a worker. */
#pragma once

#include "master/supervise/generation.h"

/* Accepts one batch, if a worker has room for it. Returns whether more may be waiting. */
bool dispatch_accept(listener *l);

/* Accepts what the kernel's backlogs hold, before the listeners close. */
void dispatch_accept_all(void);

/* Hands out what the master holds, and takes back what dead or stalled workers have not read. */
void dispatch_pump(void);

/* Whether the master holds no connection. */
bool dispatch_is_empty(void);

/* Whether connections wait in the inbox of a seat that has no worker. */
bool dispatch_has_stranded(const generation *g);
