/* Everything that modules register, by kind and name. */
#include "worker/module/registry.h"

#include "shared/base/must.h"
#include "shared/log/log.h"
#include "worker/metrics/meter.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { LONGEST_NAME = 1024 };

typedef struct pointers {
    void **at;
    uint32_t count;
} pointers;

static struct {
    bool open;
    int error;
    uint32_t first;
    problem problem;
    registry_kind *kinds;
    pointers entries, owned;
} registry;

static void *pointers_add(pointers *p, void *item) {
    if (powerof2(p->count)) p->at = must_resize(p->at, sizeof *p->at * (p->count * 2UL + 1));
    p->at[p->count] = item;
    p->count++;
    return item;
}

void registry_open(void) {
    for (; registry.kinds; registry.kinds = registry.kinds->next) map_fini(&registry.kinds->names);
    registry.error = 0;
    registry.problem.text[0] = 0;
    registry.first = registry.entries.count + 1;
    registry.open = true;
}

void registry_close(void) {
    registry.open = false;
}

void registry_free(void) {
    registry_open();
    for (uint32_t i = 0; i < registry.owned.count; i++) free(registry.owned.at[i]);
    free(registry.owned.at);
    free(registry.entries.at);
    memset(&registry, 0, sizeof registry);
}

void *registry_alloc(size_t size) {
    return pointers_add(&registry.owned, must_alloc(size));
}

const char *registry_copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(registry_alloc(size), text, size);
}

uint32_t registry_first(void) {
    return registry.first;
}

int registry_fail(const ferry_module *m, int code, const char *format, ...) {
    char text[sizeof registry.problem.text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    problem_set(&registry.problem, "module %s: %s", m->config->name, text);
    if (!registry.error) registry.error = code;
    return registry.error;
}

int ferry_module_fail(ferry_module *m, const char *reason) {
    return registry_fail(m, FERRY_EFAILED, "%s", reason ? reason : "failed");
}

int registry_error(void) {
    return registry.error;
}

problem *registry_problem(void) {
    return &registry.problem;
}

static int registry_admit(ferry_module *m, registry_kind *kind, const char *name) {
    if (!registry.open) {
        log_limited(FERRY_ERROR, "module %s registers a %s outside FERRY_MODULE", m->config->name,
                    kind->noun);
        return registry_fail(m, FERRY_EROLE, "registers a %s outside FERRY_MODULE", kind->noun);
    }
    if (!name) return registry.error;
    if (!*name || strlen(name) > LONGEST_NAME)
        return registry_fail(m, FERRY_EINVAL, "the name of a %s must have 1 to %d bytes",
                             kind->noun, LONGEST_NAME);
    const entry *rival = registry_find(kind, text_from(name));
    if (rival)
        return registry_fail(m, FERRY_ECONFLICT, "%s \"%s\" is already registered by module %s",
                             kind->noun, name, rival->module->config->name);
    return registry.error;
}

void *registry_add(ferry_module *m, registry_kind *kind, const char *name, size_t size) {
    if (registry_admit(m, kind, name)) return NULL;
    /* The name follows the entry, so that a look-up misses the cache once for both. */
    size_t name_size = name ? strlen(name) + 1 : 0;
    entry *e = pointers_add(&registry.entries, registry_alloc(size + name_size));
    *e =
        (entry){.kind = kind, .module = m, .meter = &meter_unclaimed, .id = registry.entries.count};
    const char *module = m->config->name;
    e->label = pointers_add(&registry.owned,
                            name ? must_format("%s \"%s\" of module %s", kind->noun, name, module)
                                 : must_format("the %s of module %s", kind->noun, module));
    if (!name) return e;
    e->name = memcpy((char *)e + size, name, name_size);
    if (!kind->names.count) {
        kind->next = registry.kinds;
        registry.kinds = kind;
    }
    map_put(&kind->names, text_from(e->name), e);
    return e;
}

int registry_copy_struct(ferry_module *m, void *ours, size_t our_size, const void *theirs,
                         size_t their_size) {
    if (!theirs) return registry_fail(m, FERRY_EINVAL, "passes NULL in place of a struct");
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return registry_fail(m, FERRY_EINVAL, "sets a field that this ferry does not know");
    memset(ours, 0, our_size);
    memcpy(ours, theirs, MIN(our_size, their_size));
    return registry.error;
}

const char *registry_nearest(const registry_kind *kind, const char *name) {
    suggestion s = {.word = name};
    size_t cursor = 0;
    for (const entry *e; (e = map_next(&kind->names, &cursor));) suggestion_offer(&s, e->name);
    return s.best;
}

uint32_t registry_count(void) {
    return registry.entries.count;
}

entry *registry_entry(uint32_t id) {
    return id - 1 < registry.entries.count ? registry.entries.at[id - 1] : NULL;
}

const char *registry_label(uint32_t id) {
    const entry *e = registry_entry(id);
    return e ? e->label : "ferry itself";
}
