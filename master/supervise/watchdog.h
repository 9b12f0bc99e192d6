/* The master's tick: it finds workers that are stalled, overdue or too large. */
#pragma once

#include "master/supervise/generation.h"

/* Something has happened, so the next tick comes soon. */
void watchdog_hurry(void);

/* The bytes of memory that are the worker's alone. */
uint64_t watchdog_memory(const child *c);
