/* `ferry check`: validates the configuration and the modules, and binds nothing. */
#pragma once

/* Returns the exit status. */
int check_run(char *const *flags);
