/* Builds a configuration from the flags of `ferry run` and the YAML file that they name. */
#pragma once

#include "shared/config/config.h"

/* `flags` ends with NULL. Each call reads the file anew. Returns NULL and the problem on failure.
 */
config *config_load(char *const *flags, problem *p);

/* The same, but it neither works out nor logs the worker counts that were left to the CPUs. */
config *config_load_stated(char *const *flags, problem *p);

/* Fails for what is wrong in the flags themselves, whatever the file holds. */
int config_check_flags(char *const *flags, problem *p);

/* The control socket that `file` names, or the default, which the caller frees; or NULL and the
 * problem. The file's other settings may be wrong, and their variables unset. */
char *config_load_control(const char *file, problem *p);
