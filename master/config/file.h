/* What the keys of a configuration file mean. Each step adds to a draft that holds the flags. */
#pragma once

#include "master/config/document.h"
#include "master/config/draft.h"

/* Checks the top level's keys, and sets the settings that no flag has set. With `only`, it looks at
 * that one setting and at nothing else. */
int file_read_settings(draft *d, const node *root, const setting *only);

int file_read_modules(draft *d, const node *root);

/* Leaves each listener's limits settled. The top level's must not be settled yet. */
int file_read_listeners(draft *d, const node *root);
