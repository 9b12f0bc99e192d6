/* `ferry top`: the server's status, live. */
#pragma once

#include "master/cli/command.h"

int top_run(invocation *called);
