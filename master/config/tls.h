/* The settings of a TLS listener that are lists of files or names. */
#pragma once

#include "master/config/draft.h"

/* Adds one entry to a list. */
int tls_config_add(tls_config *t, const tls_list *which, const char *text, place at, problem *p);

/* Fills in what the listener leaves to the top level and the defaults, and checks the whole. */
int tls_config_settle(listener_config *l, const config *c, problem *p);
