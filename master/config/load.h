/* Builds a configuration from the flags of `ferry run` and the YAML file that they name. */
#pragma once

#include "shared/config/config.h"

/* `flags` ends with NULL. Each call reads the file anew. Returns NULL and the problem on failure. */
config *config_load(char *const *flags, problem *p);
