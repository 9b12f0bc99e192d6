/* Replaces the master's binary under the same pid. The reload that follows replaces the workers. */
#pragma once

#include "shared/base/problem.h"

#include <sys/types.h>

/* `ferry upgrade-probe LAYOUT FLAG...` says whether this binary could take over. */
#define UPGRADE_PROBE_COMMAND "upgrade-probe"
int upgrade_probe(char **args);

/* Test-runs the binary that is now at the master's path. */
void upgrade_begin(problem *p);
void upgrade_reaped(pid_t pid, int status);

/* Once the test has passed and nothing is in flight, this does not return. */
void upgrade_advance(problem *p);
void upgrade_abort(void);

/* In the new binary. Returns false if the process is not the result of an upgrade. */
bool upgrade_resume(void);
