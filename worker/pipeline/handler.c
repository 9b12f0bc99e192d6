/* Registers handlers and pipelines, and refuses what could not work or could not move. */
#include "worker/pipeline/handler.h"

#include "shared/base/must.h"

#include <stdlib.h>

#define BLANKS " \t\n"

enum { LARGEST_STATE = 1 << 30 };

registry_kind handler_kind = {.noun = "handler"}, pipeline_kind = {.noun = "pipeline"};

static const char *state_fault(const ferry_state_spec *s) {
    if (s->flags > FERRY_STATE_SCRATCH) return "its state has unknown or clashing flags";
    if (s->size > LARGEST_STATE) return "its state is larger than 1 GiB";
    if (!s->save != !s->restore) return "its state needs both save and restore";
    if (s->save && !s->size) return "its state has save and restore, but no size";
    if (s->save && s->flags) return "its state has both save and a flag that says it is not saved";
    if (s->save && !s->version) return "its state needs a version, from 1";
    if (s->min_version > s->version) return "its state's min_version is above its version";
    if (s->size && !s->save && !s->flags)
        return "its state could not move at a reload; give it save and restore, or set its flags "
               "to FERRY_STATE_STAYS or FERRY_STATE_SCRATCH";
    return NULL;
}

int ferry_handler(ferry_module *m, const char *name, const ferry_hooks *hooks, size_t size) {
    handler *h = registry_add(m, &handler_kind, name ? name : "", sizeof *h);
    if (!h || registry_copy_struct(m, &h->hooks, sizeof h->hooks, hooks, size))
        return registry_error();
    const char *fault = strpbrk(h->entry.name, BLANKS) ? "its name has a space in it"
                                                       : state_fault(&h->hooks.state);
    if (fault) return registry_fail(m, FERRY_EINVAL, "handler \"%s\": %s", name, fault);
    if (!h->hooks.state.min_version) h->hooks.state.min_version = h->hooks.state.version;
    h->hooks.was = registry_copy_text(h->hooks.was ? h->hooks.was : "");
    return 0;
}

void handler_count_buffers(const char *name, size_t (*buffered)(const void *state)) {
    handler *h = registry_find(&handler_kind, text_from(name));
    if (h) h->buffered = buffered;
}

int ferry_pipeline(ferry_module *m, const char *name, const char *handlers) {
    pipeline *p = registry_add(m, &pipeline_kind, name ? name : "", sizeof *p);
    if (!p) return registry_error();
    p->spec = registry_copy_text(handlers ? handlers : "");
    return 0;
}

static int pipeline_append(pipeline *p, const char *name) {
    const handler *h = handler_find(name);
    if (!h) {
        registry_fail(p->entry.module, FERRY_EUNKNOWN,
                      "pipeline \"%s\" names the unknown handler \"%s\"", p->entry.name, name);
        return problem_suggest(registry_problem(), registry_nearest(&handler_kind, name));
    }
    if (p->count == PIPELINE_LONGEST)
        return registry_fail(p->entry.module, FERRY_ETOOBIG,
                             "pipeline \"%s\" has more than %d handlers", p->entry.name,
                             PIPELINE_LONGEST);
    p->handlers[p->count++] = h;
    return 0;
}

static int pipeline_resolve(pipeline *p) {
    char *names = must_copy(p->spec, strlen(p->spec)), *rest;
    char *name = strtok_r(names, BLANKS, &rest);
    while (name && !pipeline_append(p, name)) name = strtok_r(NULL, BLANKS, &rest);
    free(names);
    if (!p->count)
        registry_fail(p->entry.module, FERRY_EINVAL, "pipeline \"%s\" has no handlers",
                      p->entry.name);
    return registry_error();
}

int handler_resolve_pipelines(void) {
    size_t cursor = 0;
    for (pipeline *p; (p = map_next(&pipeline_kind.names, &cursor));)
        if (pipeline_resolve(p)) break;
    return registry_error();
}
