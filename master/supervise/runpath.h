/* A snapshot has no folder, so the loader cannot expand $ORIGIN in a module's run path. The master
 * does it, and hands the result to the worker as its library path. */
#pragma once

#include <ferry.h>

/* Appends such folders to `*folders`. Fails if the image is not a whole ELF shared object. */
int runpath_collect(ferry_str image, const char *path, char **folders);
