/* Builds a configuration from the flags of `ferry run` and the YAML file that they name. */
#pragma once

#include "shared/config/config.h"

/* `flags` ends with NULL. Each call reads the file anew. Returns NULL and the problem on failure.
 */
config *config_load(char *const *flags, problem *p);

/* A server needs a listener, though `check` can do without. */
int config_require_listener(const config *c, problem *p);

/* Fails for a flag that is unknown or has a bad value. It looks at no file and resolves no name.
 * `may_listen` tells whether the flags name a listener or a file. */
int config_check_flags(char *const *flags, bool *may_listen, problem *p);

/* The control socket that `file` names, or the default, which the caller frees; or NULL and the
 * problem. The file's other settings may be wrong, and their variables unset. */
char *config_load_control(const char *file, problem *p);
