/* Registered handlers, and the pipelines that name them. */
#pragma once

#include "worker/module/registry.h"

enum { PIPELINE_LONGEST = 64 };

typedef struct handler {
    entry entry;
    ferry_hooks hooks;                     /* `state.min_version` is filled in */
    size_t (*buffered)(const void *state); /* optional; see handler_count_buffers */
    bool is_actor;
} handler;

typedef struct pipeline {
    entry entry;
    const char *spec;
    bool for_actors;
    uint32_t idle_timeout; /* of those actors */
    size_t count;
    const handler *handlers[PIPELINE_LONGEST];
} pipeline;

extern registry_kind handler_kind, pipeline_kind;

static inline const handler *handler_find(const char *name) {
    return registry_find(&handler_kind, ferry_cstr(name));
}

/* Makes the buffers in that handler's state count against their connection, when the worker has to
 * choose which ones to close for max_worker_buffers. */
void handler_count_buffers(const char *name, size_t (*buffered)(const void *state));

/* Looks up every pipeline's handlers, once all modules have registered theirs. */
int handler_resolve_pipelines(void);
