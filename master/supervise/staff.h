/* Keeps each generation at the workers that it should have, and ends it when it has none. */
#pragma once

#include "master/supervise/child.h"

/* Starts, restarts and stops whatever is due. */
void staff_advance(void);

/* Whether each of its workers is ready, or with `ever`, has been. */
bool staff_is_ready(const generation *g, bool ever);

/* Replaces a worker that has outgrown max_worker_memory, unless another is being replaced. */
void staff_renew(child *c, uint64_t memory);

/* The deadline for a worker that is told to finish now. */
uint64_t staff_finish_deadline(const generation *g);

void staff_stop_all(void);
void staff_kill_all(void);
