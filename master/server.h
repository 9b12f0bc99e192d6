/* What the command line can ask of the master. Each returns the process's exit status. */
#pragma once

/* Serves until stopped. `argv` is the whole command line, and `flags` its part after "run". */
int server_run(char **argv, char *const *flags);

/* Validates the configuration and the modules, and binds nothing. */
int server_check(char *const *flags);
