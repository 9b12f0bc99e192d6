/* Environment variables in the values of a configuration file. */
#pragma once

#include "master/config/place.h"

/* Replaces ${NAME}, ${NAME:-default} and $$. Returns text that the caller frees, or NULL and the
 * problem. What a variable holds is never expanded or parsed again. */
char *variables_expand(const char *text, place at, problem *p);
