/* The log file. Only the master holds it; workers write their lines to a pipe that it copies. So a
 * rotation needs nothing of a worker that is busy or stuck, and no module can touch the file. */
#pragma once

#include "master/reload/carry.h"
#include "shared/base/problem.h"

/* Keeps the master's lines back until relay_start or relay_stop, as the settings that shape them
 * are not known yet. */
void relay_hold(void);

/* Puts the log's settings into effect, and opens the file if they name one. */
int relay_start(const config *c, problem *p);
void relay_stop(void);

/* A failure is logged, and the file that is open stays in use. */
void relay_reopen(void);

/* What workers write to, or -1 for stderr. */
int relay_inlet(void);

/* Lines wait in the pipe during an upgrade. */
void relay_carry(carrier *c);
