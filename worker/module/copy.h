/* A module's snapshot as a file with a name, for tools that open the code by its name. */
#pragma once

#include "shared/base/problem.h"

/* Makes sure that `folder` has a copy of the snapshot of the module with that name and index.
 * Returns its path, which the caller frees, or NULL and the problem. */
char *copy_module(const char *folder, const char *name, size_t index, int snapshot, problem *p);
