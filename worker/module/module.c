/* Brings modules to life: registration, then the start hooks, and at last the stop hooks. */
#include "worker/module/module.h"

#include "shared/log/log.h"
#include "worker/module/registry.h"
#include "worker/pipeline/handler.h"
#include "worker/protocols/protocols.h"
#include "worker/self.h"

typedef struct life_hook {
    entry entry;
    int (*start)(ferry_role role, void *arg);
    void (*stop)(ferry_role role, void *arg);
    void *arg;
} life_hook;

static registry_kind registrations = {.noun = "registration"};
static registry_kind start_hooks = {.noun = "start hook"}, stop_hooks = {.noun = "stop hook"};
static ferry_module *modules;

static int life_hook_add(ferry_module *m, registry_kind *kind, life_hook wanted) {
    if (!wanted.start && !wanted.stop)
        return registry_fail(m, FERRY_EINVAL, "a %s has no function", kind->noun);
    life_hook *hook = registry_add(m, kind, NULL, sizeof *hook);
    if (hook) *hook = (life_hook){hook->entry, wanted.start, wanted.stop, wanted.arg};
    return registry_error();
}

int ferry_on_start(ferry_module *m, int (*start)(ferry_role role, void *arg), void *arg) {
    return life_hook_add(m, &start_hooks, (life_hook){.start = start, .arg = arg});
}

int ferry_on_stop(ferry_module *m, void (*stop)(ferry_role role, void *arg), void *arg) {
    return life_hook_add(m, &stop_hooks, (life_hook){.stop = stop, .arg = arg});
}

static void module_register(const module_config *configured, module_finder *find, size_t index,
                            void *arg) {
    ferry_module *m = registry_alloc(sizeof *m);
    *m = (ferry_module){configured, registry_alloc(configured->setting_count), modules};
    modules = m;
    const entry *e = registry_add(m, &registrations, NULL, sizeof *e);
    if (!e) return;
    scope outer = scope_switch((scope){NULL, e->id});
    module_init *init = find(index, m, arg);
    int code = init ? init(m) : 0;
    if (code)
        registry_fail(m, FERRY_EFAILED, "FERRY_MODULE returned %d (%s)", code,
                      problem_describe(code));
    scope_switch(outer);
}

static module_init *find_built_in(size_t index, ferry_module *m, void *arg) {
    return protocols_register;
}

int module_register_all(const config *c, module_finder *find, void *arg, problem *p) {
    static const module_config built_in = {.name = "ferry"};
    modules = NULL;
    registry_open();
    module_register(&built_in, find_built_in, 0, NULL);
    for (size_t i = 0; i < c->module_count; i++) module_register(&c->modules[i], find, i, arg);
    registry_close();
    if (registry_error() || handler_resolve_pipelines())
        return problem_set(p, "%s", registry_problem()->text);
    return 0;
}

int module_start_all(problem *p) {
    for (uint32_t id = registry_first(); id <= registry_count(); id++) {
        const life_hook *hook = (const life_hook *)registry_entry(id);
        if (hook->entry.kind != &start_hooks) continue;
        scope outer = scope_switch((scope){NULL, id});
        int code = hook->start(self.role, hook->arg);
        scope_switch(outer);
        if (code)
            registry_fail(hook->entry.module, FERRY_EFAILED, "its start hook returned %d (%s)",
                          code, problem_describe(code));
        if (registry_error()) return problem_set(p, "%s", registry_problem()->text);
    }
    return 0;
}

void module_stop_all(void) {
    for (uint32_t id = registry_count(); id >= registry_first(); id--) {
        const life_hook *hook = (const life_hook *)registry_entry(id);
        if (hook->entry.kind != &stop_hooks) continue;
        scope outer = scope_switch((scope){NULL, id});
        hook->stop(self.role, hook->arg);
        scope_switch(outer);
    }
}

void module_warn_of_unused_settings(void) {
    for (const ferry_module *m = modules; m; m = m->next) {
        for (size_t i = 0; i < m->config->setting_count; i++) {
            const module_setting *s = &m->config->settings[i];
            if (!m->setting_used[i])
                log_warn("%s: module %s has not read its setting \"%s\"", s->origin,
                         m->config->name, s->key);
        }
    }
}
