/* Walks a configuration file's tree. Variables are expanded only in the values that are used. */
#include "master/config/file.h"

#include "master/config/tls.h"
#include "master/config/variables.h"
#include "shared/base/map.h"
#include "shared/base/must.h"

#include <stdlib.h>

enum { KEY_MOST = 255, MODULE_SETTINGS_MOST = 4 << 20 };

static const char *const kind_names[] = {
    [NODE_SCALAR] = "a single value", [NODE_LIST] = "a list", [NODE_MAP] = "a map"};

/* Text that the caller frees, or NULL. */
static char *scalar_read(const node *n, const char *what, problem *p) {
    if (n->kind == NODE_SCALAR) return variables_expand(n->text, n->at, p);
    if (n->kind == NODE_NULL)
        place_fail(n->at, p, "\"%s\" has no value; give it one, or leave it out", what);
    else
        place_fail(n->at, p, "\"%s\" needs a single value, and has %s", what, kind_names[n->kind]);
    return NULL;
}

/* `others` are the keys that are allowed here beside the settings, and end with NULL. */
static int unknown_key(const node *key, const char *const *others, bool top_level, problem *p) {
    suggestion near = {.word = key->text};
    for (; *others; others++) suggestion_offer(&near, *others);
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (top_level || s->per_listener) suggestion_offer(&near, s->name);
    for (const tls_list *each = tls_lists; each->name && !top_level; each++)
        suggestion_offer(&near, each->name);
    place_fail(key->at, p, "unknown setting \"%.200s\"", key->text);
    return problem_suggest(p, near.best);
}

static int read_setting(draft *d, const setting *s, const node *value) {
    if (d->stated.at[s - settings].source) return 0;
    char *text = scalar_read(value, s->name, d->problem);
    int failed = !text || draft_set(d, s, text, value->at);
    free(text);
    return failed;
}

int file_read_settings(draft *d, const node *root, const setting *only) {
    static const char *const lists[] = {"modules", "listen", NULL};
    if (root->kind == NODE_NULL) return 0;
    if (root->kind != NODE_MAP)
        return place_fail(root->at, d->problem,
                          "expected settings such as \"workers: 4\", with a "
                          "space after the colon, and found %s",
                          kind_names[root->kind]);
    for (size_t i = 0; i < root->count; i++) {
        const node *key = root->entries[i].key;
        const setting *s = setting_find(text_from(key->text));
        if (only && s != only) continue;
        if (s && read_setting(d, s, root->entries[i].value)) return FERRY_EFAILED;
        if (!s && strcmp(key->text, "modules") != 0 && strcmp(key->text, "listen") != 0 &&
            strncmp(key->text, "x-", 2) != 0)
            return unknown_key(key, lists, true, d->problem);
    }
    return 0;
}

/* A single entry may stand for a list of one. */
static int read_entries(draft *d, const node *list, int (*read_entry)(draft *, const node *)) {
    if (!list || list->kind == NODE_NULL) return 0;
    if (list->kind != NODE_LIST) return read_entry(d, list);
    for (size_t i = 0; i < list->count; i++)
        if (read_entry(d, list->entries[i].value)) return FERRY_EFAILED;
    return 0;
}

/* An entry is its main value, or a map that holds it under `key`. */
static char *entry_read(const node *entry, const char *key, place *at, problem *p) {
    const node *value = entry->kind == NODE_MAP ? node_find(entry, key) : entry;
    if (!value) {
        place_fail(entry->at, p, "the entry has no \"%s\"", key);
        return NULL;
    }
    *at = value->at;
    return scalar_read(value, key, p);
}

typedef struct flattening {
    module_config *module;
    map keys; /* to the nodes that set them */
    size_t bytes;
    problem *problem;
} flattening;

static int flatten_scalar(flattening *f, const char *key, const node *value) {
    const node *first = map_get(&f->keys, text_from(key));
    if (first)
        return place_fail(value->at, f->problem, "\"%s\" is already set on line %zu", key,
                          first->at.line);
    module_setting *s = config_add_module_setting(f->module);
    *s = (module_setting){must_format("%s", key), scalar_read(value, key, f->problem),
                          place_name(value->at)};
    if (!s->value) return FERRY_EFAILED;
    map_put(&f->keys, text_from(s->key), (void *)value);
    f->bytes += strlen(s->key) + strlen(s->value);
    if (f->bytes <= MODULE_SETTINGS_MOST) return 0;
    return place_fail(value->at, f->problem, "the module's settings are larger than 4MiB");
}

/* A null sets nothing, so the module's own default holds. */
static int flatten(flattening *f, const char *key, const node *value) {
    if (strlen(key) > KEY_MOST)
        return place_fail(value->at, f->problem, "the key \"%.40s...\" is longer than %d bytes",
                          key, KEY_MOST);
    if (value->kind == NODE_SCALAR) return flatten_scalar(f, key, value);
    int failed = 0;
    for (size_t i = 0; i < value->count && !failed; i++) {
        const node_entry *e = &value->entries[i];
        const char *dot = key[0] ? "." : "";
        char *inner = e->key ? must_format("%s%s%s", key, dot, e->key->text)
                             : must_format("%s%s%zu", key, dot, i);
        failed = flatten(f, inner, e->value);
        free(inner);
    }
    return failed;
}

static int read_module_settings(module_config *m, const node *given, problem *p) {
    if (!given || given->kind == NODE_NULL) return 0;
    if (given->kind != NODE_MAP)
        return place_fail(given->at, p, "\"settings\" needs a map, and has %s",
                          kind_names[given->kind]);
    flattening f = {.module = m, .problem = p};
    int failed = flatten(&f, "", given);
    map_fini(&f.keys);
    return failed;
}

static int check_module_keys(const node *entry, problem *p) {
    for (size_t i = 0; i < entry->count; i++) {
        const node *key = entry->entries[i].key;
        if (!strcmp(key->text, "path") || !strcmp(key->text, "settings")) continue;
        suggestion near = {.word = key->text};
        suggestion_offer(&near, "path");
        suggestion_offer(&near, "settings");
        place_fail(key->at, p, "unknown key \"%.200s\"%s", key->text,
                   near.best ? "" : "; a module has a \"path\", and its own \"settings\"");
        return problem_suggest(p, near.best);
    }
    return 0;
}

static int read_module(draft *d, const node *entry) {
    bool is_map = entry->kind == NODE_MAP;
    if (is_map && check_module_keys(entry, d->problem)) return FERRY_EFAILED;
    place at;
    char *path = entry_read(entry, "path", &at, d->problem);
    module_config *m = path ? draft_add_module(d, path, at) : NULL;
    free(path);
    if (!m) return FERRY_EFAILED;
    return is_map ? read_module_settings(m, node_find(entry, "settings"), d->problem) : 0;
}

static int read_limits(limits *l, stated *given, const node *entry, problem *p) {
    static const char *const others[] = {"url", NULL};
    for (size_t i = 0; i < entry->count; i++) {
        const node *key = entry->entries[i].key, *value = entry->entries[i].value;
        if (!strcmp(key->text, "url") || tls_list_find(text_from(key->text))) continue;
        const setting *s = setting_find(text_from(key->text));
        if (!s) return unknown_key(key, others, false, p);
        if (!s->per_listener)
            return place_fail(key->at, p,
                              "\"%s\" is for the whole server; move it to the top level", s->name);
        char *text = scalar_read(value, s->name, p);
        int failed = !text || draft_set_limit(l, given, s, text, value->at, p);
        free(text);
        if (failed) return FERRY_EFAILED;
    }
    return 0;
}

static int read_tls_list(tls_config *t, const tls_list *which, const node *given, problem *p) {
    bool several = given->kind == NODE_LIST;
    for (size_t i = 0; i < (several ? given->count : 1); i++) {
        const node *value = several ? given->entries[i].value : given;
        char *text = scalar_read(value, which->name, p);
        int failed = !text || tls_config_add(t, which, text, value->at, p);
        free(text);
        if (failed) return FERRY_EFAILED;
    }
    return 0;
}

static int read_listener(draft *d, const node *entry) {
    limits own = d->config->limits;
    stated given = d->stated;
    if (entry->kind == NODE_MAP && read_limits(&own, &given, entry, d->problem))
        return FERRY_EFAILED;
    place at;
    char *url = entry_read(entry, "url", &at, d->problem);
    listener_config *l = url ? draft_add_listener(d, url, at) : NULL;
    free(url);
    if (!l) return FERRY_EFAILED;
    l->limits = own;
    for (const tls_list *each = tls_lists; each->name && entry->kind == NODE_MAP; each++) {
        const node *value = node_find(entry, each->name);
        if (value && read_tls_list(&l->tls, each, value, d->problem)) return FERRY_EFAILED;
    }
    if (entry->kind == NODE_MAP && node_find(entry, "client_certificate") &&
        !l->tls.client_ca.count)
        return place_fail(at, d->problem, "\"client_certificate\" needs a \"client_ca\" beside it");
    return draft_settle_limits(&l->limits, &given, d->problem);
}

int file_read_modules(draft *d, const node *root) {
    return read_entries(d, node_find(root, "modules"), read_module);
}

int file_read_listeners(draft *d, const node *root) {
    return read_entries(d, node_find(root, "listen"), read_listener);
}
