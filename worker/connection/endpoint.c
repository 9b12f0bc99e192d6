/* Joins each listener to its pipeline and its limits. */
#include "worker/connection/endpoint.h"

#include "worker/pipeline/handler.h"

/* One for each listener, and then one with no URL for each pipeline. */
static endpoint *endpoints;
static size_t listener_count, endpoint_count;

int endpoint_resolve_all(const config *c, problem *p) {
    endpoints = registry_alloc((c->listener_count + pipeline_kind.names.count) * sizeof *endpoints);
    endpoint_count = listener_count = c->listener_count;
    for (size_t i = 0; i < c->listener_count; i++) {
        const listener_config *l = &c->listeners[i];
        const pipeline *found = registry_find(&pipeline_kind, text_from(l->pipeline));
        if (!found) {
            problem_set(p, "%s: %s: no module registers a pipeline named \"%s\"", l->origin, l->url,
                        l->pipeline);
            return problem_suggest(p, registry_nearest(&pipeline_kind, l->pipeline));
        }
        endpoints[i] = (endpoint){l->url, found, &l->limits};
    }
    size_t cursor = 0;
    for (const pipeline *each; (each = map_next(&pipeline_kind.names, &cursor));)
        endpoints[endpoint_count++] = (endpoint){"", each, &c->limits};
    return 0;
}

const endpoint *endpoint_at(size_t index) {
    return index < listener_count ? &endpoints[index] : NULL;
}

const endpoint *endpoint_find(ferry_str url, ferry_str pipeline_name) {
    const pipeline *wanted = registry_find(&pipeline_kind, pipeline_name);
    for (size_t i = 0; i < endpoint_count; i++) {
        const endpoint *e = &endpoints[i];
        if (e->pipeline == wanted && (i >= listener_count || text_equal(text_from(e->url), url)))
            return e;
    }
    return NULL;
}
