/* The command `ferry call`. */
#pragma once

#include "master/cli/command.h"

const flag *call_flags(void);
int call_run(invocation *called);
