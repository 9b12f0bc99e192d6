/* `--watch`: reloads when a module, a certificate or the configuration file has been written. */
#pragma once

#include "shared/config/config.h"

/* Watches this configuration's files from now on, or none if it does not ask for that. */
void watch_follow(const config *c);
