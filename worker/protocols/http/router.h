/* Registers routes and guards, and finds those of a request. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/pipeline/handler.h"
#include "worker/protocols/http/pattern.h"

/* A route or a guard. */
typedef struct route {
    entry entry;
    pattern pattern;
    uint64_t digest; /* of the pattern, and the same in every generation */
    ferry_fn *fn;
    void *arg;
    const handler *receiver; /* takes the body piece by piece, or NULL */
    struct route *next;      /* with the same path, or the next guard */
} route;

/* Forgets every route and guard. */
void router_reset(void);

/* NULL after recording the failure. */
route *router_add(ferry_module *m, const char *text, ferry_fn *fn, void *arg);

/* A handler that a route names, which must be registered already. */
const handler *router_need_handler(ferry_module *m, const char *text, const char *name);

/* Segment by segment, a literal goes before a parameter, and that before a wildcard. */
const route *router_find(const request_head *request);

/* Appends the methods that have a route for the request's path, with commas between them. */
void router_list_methods(const request_head *request, buffer *methods);

/* The first guard in front of the request after that one, or of all with NULL. */
const route *router_next_guard(const request_head *request, const route *after);
