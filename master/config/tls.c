/* Checks a listener's TLS settings, without looking at the files that they name. */
#include "master/config/tls.h"

#include "shared/base/must.h"

#include <string.h>

int tls_config_add(tls_config *t, const tls_list *which, const char *text, place at, problem *p) {
    if (!which->paths && (!text[0] || strlen(text) > UINT8_MAX))
        return place_fail(at, p, "a name in \"%s\" has 1 to 255 bytes", which->name);
    char *entry = which->paths ? place_path(at, text, p) : must_format("%s", text);
    if (!entry) return FERRY_EFAILED;
    text_list_add(tls_list_of(t, which), entry);
    return 0;
}

static void add_copy(text_list *list, const char *text) {
    if (text) text_list_add(list, must_format("%s", text));
}

static int check_unused(const listener_config *l, problem *p) {
    for (const tls_list *each = tls_lists; each->name; each++)
        if (tls_list_of(&l->tls, each)->count)
            return problem_set(p, "%s: %s has \"%s\" but no TLS; write %s+tls://", l->origin,
                               l->url, each->name, l->pipeline);
    return 0;
}

int tls_config_settle(listener_config *l, const config *c, problem *p) {
    tls_config *t = &l->tls;
    if (!t->enabled) return check_unused(l, p);
    if (!t->certificates.count && !t->keys.count) {
        add_copy(&t->certificates, c->certificate);
        add_copy(&t->keys, c->key);
    }
    if (!t->certificates.count)
        return problem_set(p, "%s: %s needs a certificate; set \"certificate\" and \"key\"",
                           l->origin, l->url);
    bool keys_are_inside = !t->keys.count;
    for (size_t i = 0; keys_are_inside && i < t->certificates.count; i++)
        add_copy(&t->keys, t->certificates.item[i]);
    if (t->keys.count != t->certificates.count)
        return problem_set(p,
                           "%s: \"certificate\" lists %zu files and \"key\" %zu; they go in pairs",
                           l->origin, t->certificates.count, t->keys.count);
    if (!t->alpn.count && !strcmp(l->pipeline, "http")) {
        add_copy(&t->alpn, "http/1.1");
        add_copy(&t->alpn, "http/1.0");
    }
    return 0;
}
