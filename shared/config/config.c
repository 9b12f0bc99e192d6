/* A configuration's life: its defaults, its lists, and what a reload may change. */
#include "shared/base/must.h"
#include "shared/base/text.h"
#include "shared/config/array.h"
#include "shared/config/setting.h"

#include <stdlib.h>
#include <unistd.h>

/* No environment variable has a say, since a service and a login shell disagree about them. */
char *config_default_control(void) {
    uid_t user = geteuid();
    return user ? must_format("/tmp/ferry-%u/control", user) : must_format("/run/ferry/control");
}

config *config_new(void) {
    config *c = must_alloc(sizeof *c);
    for (const setting *s = settings; s < settings + setting_count; s++) {
        problem p = {""};
        if (setting_is_string(s))
            *setting_string(s, c) = s->initial ? must_format("%s", s->initial) : NULL;
        else
            MUST(setting_parse(s, s->initial, setting_number(s, c), &p) == 0);
    }
    c->control = config_default_control();
    return c;
}

module_config *config_add_module(config *c) {
    c->modules = array_extend(c->modules, c->module_count, sizeof *c->modules);
    return &c->modules[c->module_count++];
}

module_setting *config_add_module_setting(module_config *m) {
    m->settings = array_extend(m->settings, m->setting_count, sizeof *m->settings);
    return &m->settings[m->setting_count++];
}

listener_config *config_add_listener(config *c) {
    c->listeners = array_extend(c->listeners, c->listener_count, sizeof *c->listeners);
    c->listeners[c->listener_count].limits = c->limits;
    return &c->listeners[c->listener_count++];
}

void text_list_add(text_list *list, char *text) {
    list->item = array_extend(list->item, list->count, sizeof *list->item);
    list->item[list->count++] = text;
}

bool config_has_tls(const config *c) {
    for (size_t i = 0; i < c->listener_count; i++)
        if (c->listeners[i].tls.enabled) return true;
    return false;
}

void listener_config_fini(listener_config *l) {
    for (const tls_list *each = tls_lists; each->name; each++) {
        text_list *list = tls_list_of(&l->tls, each);
        while (list->count) free(list->item[--list->count]);
        free(list->item);
    }
    free(l->url);
    free(l->pipeline);
    free(l->origin);
}

static void module_config_fini(module_config *m) {
    for (size_t i = 0; i < m->setting_count; i++) {
        free(m->settings[i].key);
        free(m->settings[i].value);
        free(m->settings[i].origin);
    }
    free(m->settings);
    free(m->path);
    free(m->name);
    free(m->origin);
}

void config_free(config *c) {
    if (!c) return;
    for (size_t i = 0; i < c->module_count; i++) module_config_fini(&c->modules[i]);
    for (size_t i = 0; i < c->listener_count; i++) listener_config_fini(&c->listeners[i]);
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (setting_is_string(s)) free(*setting_string(s, c));
    free(c->modules);
    free(c->listeners);
    free(c->file);
    free(c);
}

static bool setting_same(const setting *s, const config *a, const config *b) {
    if (!setting_is_string(s)) return *setting_number(s, a) == *setting_number(s, b);
    return text_equal(ferry_cstr(*setting_string(s, a)), ferry_cstr(*setting_string(s, b)));
}

int config_check_reload(const config *running, const config *next, problem *p) {
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (s->needs_restart && !setting_same(s, running, next))
            return problem_set(
                p, "a reload cannot change \"%s\"; restore it, or restart the server", s->name);
    return 0;
}
