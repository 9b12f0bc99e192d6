/* Runs the router in the master, and wakes the workers around it. */
#pragma once

#include "master/reload/carry.h"
#include "master/supervise/generation.h"

/* Makes the server's shared memory. */
int broker_start(const config *c, problem *p);

/* Gives a worker that is about to start its id, and its part of the orders. */
void broker_enrol(child *c, launch *orders);

/* After waitpid. */
void broker_child_gone(child *c);

void broker_pump(void);

/* Whether the worker has records on the bus that it has not read. */
bool broker_awaits(const child *c);

/* Call after the generations have been carried. */
void broker_carry(carrier *c);
