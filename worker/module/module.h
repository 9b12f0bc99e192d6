/* Brings modules to life: registration, then the start hooks, and at last the stop hooks. */
#pragma once

#include "shared/config/config.h"

typedef int module_init(ferry_module *m);

/* Finds a module's function, or explains why not. */
typedef module_init *module_finder(size_t index, ferry_module *m, void *arg);

/* Registers ferry's own handlers and then each configured module, and checks the whole. */
int module_register_all(const config *c, module_finder *find, void *arg, problem *p);

/* A module_finder. `arg` is the array of the snapshots' descriptors. */
module_init *module_load(size_t index, ferry_module *m, void *arg);

int module_start_all(problem *p);
void module_stop_all(void);

/* Warns of settings that no module has asked for, which are probably misspelt. */
void module_warn_of_unused_settings(void);
