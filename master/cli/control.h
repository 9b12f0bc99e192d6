/* The commands that ask a running server for something, over its control socket. */
#pragma once

#include "master/cli/command.h"

const flag *control_stop_flags(void);
const flag *control_status_flags(void);
const flag *control_top_flags(void);
const flag *control_deploy_flags(void);

/* Sends the command's message, waits for the answer and prints it. */
int control_run(invocation *called);

/* The same, but returns the answer, which the caller frees; or NULL and the problem. */
char *control_fetch(invocation *called);
