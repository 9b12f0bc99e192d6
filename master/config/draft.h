/* A configuration while it is put together, from flags and from a file alike. */
#pragma once

#include "master/config/place.h"
#include "shared/config/setting.h"

/* Where each setting was given, by its row in the table. */
typedef struct stated {
    place at[SETTINGS_MOST];
} stated;

typedef struct draft {
    config *config;
    stated stated;
    bool automatic[SETTINGS_MOST]; /* given as "auto" */
    problem *problem;
} draft;

/* Sets a top-level setting. */
int draft_set(draft *d, const setting *s, const char *text, place at);

/* Sets one of a listener's limits. */
int draft_set_limit(limits *l, stated *given, const setting *s, const char *text, place at,
                    problem *p);

/* Each returns the new entry, valid until the next, or NULL. Set the top level's limits first. */
module_config *draft_add_module(draft *d, const char *path, place at);
listener_config *draft_add_listener(draft *d, const char *url, place at);

/* Makes the limits that were not given follow those that were, and checks that all agree. */
int draft_settle_limits(limits *l, const stated *given, problem *p);

/* Where a setting was given; its source is NULL if it was not. */
place stated_place(const stated *given, const char *name);
