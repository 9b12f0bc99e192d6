/* Drives a worker's turns from a libuv loop, and decides when it sleeps. */
#pragma once

#include "shared/base/problem.h"

#include <uv.h>

int loop_init(problem *p);
uv_loop_t *loop_uv(void);

/* Starts to listen for the seat's bell. */
void loop_watch_bell(void);

/* Every libuv callback calls this first: the wait is over, and the turn has begun. */
void loop_wake(void);

/* Waits for something to happen, and runs one turn. */
void loop_step(void);
