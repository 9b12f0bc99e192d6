/* Routes lie in a tree with one level for each segment. Those with no parameter are also in one map
 * by their whole path, so most requests take a single lookup. */
#include "worker/protocols/http/router.h"

#include "worker/protocols/http/field.h"
#include "worker/protocols/http/url.h"

#include <stdlib.h>

/* No pattern is longer, so a segment that is longer even when decoded matches no literal. */
enum { LONGEST_LITERAL = 1024, ESCAPE_BYTES = 3 };

typedef struct node {
    map literals;
    struct node *parameter, *wildcard;
    route *routes;
    struct node *older;
} node;

typedef struct search {
    const request_head *request;
    buffer *methods; /* if set, nothing is found, and every match adds its methods */
} search;

static registry_kind route_kind = {.noun = "route", .metered = true},
                     guard_kind = {.noun = "guard"};

static const hash_key digest_key = {{0x243f6a8885a308d3, 0x13198a2e03707345, 0xa4093822299f31d1}};

static struct {
    node *root, *newest;
    map exact;
    route *guards;
} router;

static node *node_new(void) {
    node *n = must_alloc(sizeof *n);
    n->older = router.newest;
    return router.newest = n;
}

void router_reset(void) {
    while (router.newest) {
        node *n = router.newest;
        router.newest = n->older;
        map_fini(&n->literals);
        free(n);
    }
    map_fini(&router.exact);
    router.guards = NULL;
    router.root = node_new();
}

static node *node_grow(node *n, ferry_str segment) {
    segment_kind kind = pattern_segment_kind(segment);
    if (kind != SEGMENT_LITERAL) {
        node **child = kind == SEGMENT_PARAMETER ? &n->parameter : &n->wildcard;
        return *child ? *child : (*child = node_new());
    }
    node *child = map_get(&n->literals, segment);
    if (!child) map_put(&n->literals, segment, child = node_new());
    return child;
}

static route *route_new(ferry_module *m, registry_kind *kind, const char *name, const char *text,
                        ferry_fn *fn, void *arg) {
    pattern parsed;
    const char *copy = registry_copy_text(text);
    const char *fault = fn ? pattern_read(&parsed, copy) : "it has no function";
    if (fault) {
        registry_fail(m, FERRY_EINVAL, "%s \"%s\": %s", kind->noun, text, fault);
        return NULL;
    }
    route *r = registry_add(m, kind, name, sizeof *r);
    if (r)
        *r = (route){.entry = r->entry,
                     .pattern = parsed,
                     .digest = hash_bytes(&digest_key, text_from(text)),
                     .fn = fn,
                     .arg = arg};
    return r;
}

route *router_add(ferry_module *m, const char *text, ferry_fn *fn, void *arg) {
    route *r = route_new(m, &route_kind, text, ferry_cstr(text).ptr, fn, arg);
    if (!r) return NULL;
    node *n = router.root;
    for (ferry_str rest = r->pattern.segments; rest.ptr;) n = node_grow(n, field_cut(&rest, '/'));
    if (!strchr(r->entry.name, '{')) map_put(&router.exact, r->pattern.segments, n);

    route **link = &n->routes;
    for (; *link; link = &(*link)->next) {
        if (!text_equal((*link)->pattern.method, r->pattern.method)) continue;
        registry_fail(m, FERRY_ECONFLICT, "route \"%s\" matches the same requests as %s", text,
                      (*link)->entry.label);
        return NULL;
    }
    return *link = r;
}

const handler *router_need_handler(ferry_module *m, const char *text, const char *name) {
    const handler *h = handler_find(name);
    if (!h)
        registry_fail(m, FERRY_EUNKNOWN,
                      "route \"%s\" names the unknown handler \"%s\"; register the handler first",
                      ferry_cstr(text).ptr, ferry_cstr(name).ptr);
    return h;
}

int ferry_route(ferry_module *m, const char *pattern_text, ferry_fn *fn, void *arg) {
    router_add(m, pattern_text, fn, arg);
    return registry_error();
}

int ferry_upload_route(ferry_module *m, const char *pattern_text, const char *handler_name,
                       ferry_fn *fn, void *arg) {
    route *r = router_add(m, pattern_text, fn, arg);
    if (r) r->receiver = router_need_handler(m, pattern_text, handler_name);
    return registry_error();
}

int ferry_guard(ferry_module *m, const char *pattern_text, ferry_fn *fn, void *arg) {
    route **link = &router.guards; /* they have no names, because several may share a pattern */
    while (*link) link = &(*link)->next;
    *link = route_new(m, &guard_kind, NULL, ferry_cstr(pattern_text).ptr, fn, arg);
    return registry_error();
}

const route *router_next_guard(const request_head *request, const route *after) {
    const route *guard = after ? after->next : router.guards;
    while (guard && !pattern_covers(&guard->pattern, request)) guard = guard->next;
    return guard;
}

static void methods_add(buffer *methods, ferry_str method) {
    for (ferry_str listed = buffer_bytes(methods); listed.ptr;)
        if (text_equal(field_trim(field_cut(&listed, ',')), method)) return;
    if (buffer_length(methods)) buffer_append(methods, ", ", 2);
    buffer_append(methods, method.ptr, method.len);
    if (text_equal(method, FERRY_STR("GET"))) methods_add(methods, FERRY_STR("HEAD"));
}

/* The request's own method goes first, then GET in place of HEAD, and then a route for any. */
static inline const route *node_choose(const node *n, const search *s) {
    const route *any = NULL, *get = NULL;
    for (const route *r = n->routes; r; r = r->next) {
        ferry_str method = r->pattern.method;
        if (UNLIKELY(s->methods))
            methods_add(s->methods, method);
        else if (text_equal(method, s->request->method))
            return r;
        else if (!method.len)
            any = r;
        else if (text_equal(method, FERRY_STR("GET")))
            get = r;
    }
    return get && text_equal(s->request->method, FERRY_STR("HEAD")) ? get : any;
}

static __attribute__((noinline)) const node *node_escaped_child(const node *n, ferry_str segment) {
    char plain[LONGEST_LITERAL * ESCAPE_BYTES];
    if (segment.len > sizeof plain) return NULL;
    return map_get(&n->literals, (ferry_str){plain, url_decode(plain, segment, false)});
}

/* It goes no deeper than the longest pattern, and visits no node twice. */
static const route *node_search(const node *n, ferry_str path, const search *s) {
    if (!path.ptr) return node_choose(n, s);
    ferry_str rest = path, segment = field_cut(&rest, '/');
    const node *literal =
        s->request->escaped ? node_escaped_child(n, segment) : map_get(&n->literals, segment);
    const route *found = literal ? node_search(literal, rest, s) : NULL;
    if (!found && n->parameter && segment.len) found = node_search(n->parameter, rest, s);
    /* Were "a%2Fb" or "/a/b" to reach a route as "a/b" does, they would get round its guards. */
    if (!found && n->wildcard && url_segments_are_plain(path)) found = node_choose(n->wildcard, s);
    return found;
}

const route *router_find(const request_head *request) {
    if (UNLIKELY(*request->path.ptr != '/')) return NULL;
    search s = {request, NULL};
    ferry_str path = text_after(request->path, 1);
    const node *exact = request->escaped ? NULL : map_get(&router.exact, path);
    const route *found = exact ? node_choose(exact, &s) : NULL;
    return found ? found : node_search(router.root, path, &s);
}

void router_list_methods(const request_head *request, buffer *methods) {
    if (*request->path.ptr == '/')
        node_search(router.root, text_after(request->path, 1), &(search){request, methods});
}
