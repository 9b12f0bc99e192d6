/* Checks each value and entry as it joins a configuration. */
#include "master/config/draft.h"

#include "master/config/home.h"
#include "master/config/url.h"
#include "shared/base/must.h"
#include "shared/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

enum { ENTRIES_MOST = 1024, LIMIT_RATIO = 4 };

static int number_parse(const setting *s, const char *text, uint64_t *value, place at, problem *p) {
    problem cause = {""};
    if (!setting_parse(s, text, value, &cause)) return 0;
    return at.line ? place_fail(at, p, "%s: %s", s->name, cause.text)
                   : place_fail(at, p, "%s", cause.text);
}

static char *http_url_parse(const setting *s, const char *text, place at, problem *p) {
    listener_config l = {0};
    int failed = url_parse(&l, text, at, p);
    if (!failed && (strcmp(l.pipeline, "http") != 0 || l.tls.enabled))
        failed = place_fail(at, p, "%s takes plain HTTP, as in http://127.0.0.1:9100", s->name);
    char *url = failed ? NULL : must_format("%s", l.url);
    listener_config_fini(&l);
    return url;
}

int draft_set(draft *d, const setting *s, const char *text, place at) {
    d->stated.at[s - settings] = at;
    if (!setting_is_string(s)) {
        d->automatic[s - settings] = s->automatic && !strcmp(text, "auto");
        if (d->automatic[s - settings]) return 0;
        return number_parse(s, text, setting_number(s, d->config), at, d->problem);
    }
    char *string = s->type == SETTING_PATH  ? place_path(at, text, d->problem)
                   : s->type == SETTING_URL ? http_url_parse(s, text, at, d->problem)
                                            : must_format("%s", text);
    if (!string) return FERRY_EFAILED;
    free(*setting_string(s, d->config));
    *setting_string(s, d->config) = string;
    return 0;
}

int draft_set_limit(limits *l, stated *given, const setting *s, const char *text, place at,
                    problem *p) {
    given->at[s - settings] = at;
    return number_parse(s, text, setting_limit(s, l), at, p);
}

static int check_room(size_t count, const char *what, place at, problem *p) {
    return count > ENTRIES_MOST ? place_fail(at, p, "more than %d %s", ENTRIES_MOST, what) : 0;
}

module_config *draft_add_module(draft *d, const char *path, place at) {
    module_config *m = config_add_module(d->config);
    m->origin = place_name(at);
    m->path = (home_is_module_name(path) ? home_module : place_path)(at, path, d->problem);
    if (!m->path || check_room(d->config->module_count, "modules", at, d->problem)) return NULL;
    const char *file = strrchr(m->path, '/') + 1, *dot = strrchr(file, '.');
    m->name = must_copy(file, dot && !strcmp(dot, ".so") ? (size_t)(dot - file) : strlen(file));

    for (const module_config *other = d->config->modules; other < m; other++) {
        if (strcmp(other->path, m->path) != 0) continue;
        place_fail(at, d->problem, "the module %s is already listed (%s)", m->path, other->origin);
        return NULL;
    }
    return m;
}

listener_config *draft_add_listener(draft *d, const char *url, place at) {
    listener_config *l = config_add_listener(d->config);
    if (check_room(d->config->listener_count, "listeners", at, d->problem) ||
        url_parse(l, url, at, d->problem))
        return NULL;
    for (const listener_config *other = d->config->listeners; other < l; other++) {
        if (!url_conflicts(other, l)) continue;
        place_fail(at, d->problem, "%s needs an address that %s (%s) already has", l->url,
                   other->url, other->origin);
        return NULL;
    }
    return l;
}

static const setting *setting_named(const char *name) {
    const setting *s = setting_find(text_from(name));
    MUST(s);
    return s;
}

place stated_place(const stated *given, const char *name) {
    return given->at[setting_named(name) - settings];
}

static int check_order(const limits *l, const stated *given, const char *lower, const char *upper,
                       problem *p) {
    const setting *low = setting_named(lower), *high = setting_named(upper);
    uint64_t small = *setting_limit(low, l), large = *setting_limit(high, l);
    if (small <= large) return 0;
    place low_at = stated_place(given, lower), high_at = stated_place(given, upper);
    return place_fail(high_at.line > low_at.line || !low_at.source ? high_at : low_at, p,
                      "%s (%s) cannot be above %s (%s)", lower, setting_format(low, small).text,
                      upper, setting_format(high, large).text);
}

int draft_settle_limits(limits *l, const stated *given, problem *p) {
    if (!stated_place(given, "max_output").source) {
        uint64_t wanted = LIMIT_RATIO * MAX(l->max_message, l->high_water);
        l->max_output = MAX(l->max_output, MIN(wanted, setting_named("max_output")->most));
    }
    if (!stated_place(given, "high_water").source)
        l->high_water = MIN(l->high_water, MAX(l->max_output / LIMIT_RATIO, 1));
    if (!stated_place(given, "low_water").source)
        l->low_water = MIN(l->low_water, l->high_water / LIMIT_RATIO);
    if (check_order(l, given, "low_water", "high_water", p)) return FERRY_EFAILED;
    return check_order(l, given, "high_water", "max_output", p);
}
