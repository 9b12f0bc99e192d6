/* `ferry new`: makes a module project. */
#pragma once

#include "master/cli/command.h"

int new_run(invocation *called);
