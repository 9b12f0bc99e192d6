/* A configuration as one msgpack map. Every record in it is a map by name: a reader skips the names
 * that it does not know, and keeps the defaults of those that are missing. */
#include "shared/base/text.h"
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "shared/config/setting.h"

#include <stdlib.h>

static ferry_out *put_key(ferry_out *out, const char *key) {
    writer_put_string(out, key);
    return out;
}

static void put_text(ferry_out *out, const char *key, const char *text) {
    if (text)
        writer_put_string(put_key(out, key), text);
    else
        ferry_put_nil(put_key(out, key));
}

static void pack_module(const module_config *m, ferry_out *out) {
    ferry_put_map(out, 4);
    put_text(out, "path", m->path);
    put_text(out, "name", m->name);
    put_text(out, "origin", m->origin);
    ferry_put_array(put_key(out, "settings"), (uint32_t)m->setting_count);
    for (size_t i = 0; i < m->setting_count; i++) {
        ferry_put_map(out, 3);
        put_text(out, "key", m->settings[i].key);
        put_text(out, "value", m->settings[i].value);
        put_text(out, "origin", m->settings[i].origin);
    }
}

static void pack_texts(const text_list *list, ferry_out *out) {
    ferry_put_array(out, (uint32_t)list->count);
    for (size_t i = 0; i < list->count; i++) writer_put_string(out, list->item[i]);
}

static void pack_listener(const listener_config *l, ferry_out *out) {
    uint32_t pairs = 5;
    for (const tls_list *each = tls_lists; each->name; each++) pairs++;
    for (size_t i = 0; i < setting_count; i++) pairs += settings[i].per_listener;
    ferry_put_map(out, pairs);
    put_text(out, "url", l->url);
    put_text(out, "pipeline", l->pipeline);
    put_text(out, "origin", l->origin);
    ferry_put_bin(put_key(out, "address"),
                  (ferry_str){(const char *)&l->address, l->address_length});
    ferry_put_bool(put_key(out, "tls"), l->tls.enabled);
    for (const tls_list *each = tls_lists; each->name; each++)
        pack_texts(tls_list_of(&l->tls, each), put_key(out, each->name));
    for (const setting *s = settings; s < settings + setting_count; s++)
        if (s->per_listener) ferry_put_uint(put_key(out, s->name), *setting_limit(s, &l->limits));
}

/* The settings come before the listeners, which start from the top level's limits. */
int config_pack(const config *c, ferry_out *out) {
    ferry_put_map(out, (uint32_t)setting_count + 3);
    for (const setting *s = settings; s < settings + setting_count; s++) {
        if (setting_is_string(s))
            put_text(out, s->name, *setting_string(s, c));
        else
            ferry_put_uint(put_key(out, s->name), *setting_number(s, c));
    }
    put_text(out, "file", c->file);
    ferry_put_array(put_key(out, "modules"), (uint32_t)c->module_count);
    for (size_t i = 0; i < c->module_count; i++) pack_module(&c->modules[i], out);
    ferry_put_array(put_key(out, "listen"), (uint32_t)c->listener_count);
    for (size_t i = 0; i < c->listener_count; i++) pack_listener(&c->listeners[i], out);
    return out->error;
}

static bool is(ferry_str key, const char *name) {
    return text_equal(key, text_from(name));
}

static void get_text(ferry_in *in, char **text) {
    free(*text);
    *text = NULL;
    if (ferry_peek(in) == FERRY_NIL)
        ferry_get_nil(in);
    else
        *text = reader_copy_string(in);
}

static void get_number(ferry_in *in, const setting *s, uint64_t *number, problem *p) {
    *number = ferry_get_u64(in);
    if (ferry_in_error(in) || setting_allows(s, *number)) return;
    problem_set(p, "this build of ferry needs \"%s\" to be %s", s->name, setting_range(s).text);
    reader_fail(in, FERRY_EARGS);
}

static void unpack_module_setting(ferry_in *in, module_setting *s) {
    for (uint32_t pairs = ferry_get_map(in); pairs; pairs--) {
        ferry_str key = ferry_get_str(in);
        if (is(key, "key"))
            get_text(in, &s->key);
        else if (is(key, "value"))
            get_text(in, &s->value);
        else if (is(key, "origin"))
            get_text(in, &s->origin);
        else
            ferry_get_packed(in);
    }
    if (!s->key || !s->value) reader_fail(in, FERRY_EARGS);
}

static void unpack_module(ferry_in *in, module_config *m) {
    for (uint32_t pairs = ferry_get_map(in); pairs; pairs--) {
        ferry_str key = ferry_get_str(in);
        if (is(key, "path"))
            get_text(in, &m->path);
        else if (is(key, "name"))
            get_text(in, &m->name);
        else if (is(key, "origin"))
            get_text(in, &m->origin);
        else if (is(key, "settings"))
            for (uint32_t left = ferry_get_array(in); left && !in->error; left--)
                unpack_module_setting(in, config_add_module_setting(m));
        else
            ferry_get_packed(in);
    }
    if (!m->path || !m->name) reader_fail(in, FERRY_EARGS);
}

static void unpack_address(ferry_in *in, listener_config *l) {
    ferry_str bytes = ferry_get_str(in);
    if (bytes.len > sizeof l->address) {
        reader_fail(in, FERRY_EARGS);
        return;
    }
    memcpy(&l->address, bytes.ptr, bytes.len);
    l->address_length = (socklen_t)bytes.len;
}

static void unpack_listener(ferry_in *in, listener_config *l, problem *p) {
    for (uint32_t pairs = ferry_get_map(in); pairs; pairs--) {
        ferry_str key = ferry_get_str(in);
        const setting *s = setting_find(key);
        const tls_list *texts = tls_list_find(key);
        if (s && s->per_listener)
            get_number(in, s, setting_limit(s, &l->limits), p);
        else if (texts)
            for (uint32_t left = ferry_get_array(in); left && !in->error; left--)
                text_list_add(tls_list_of(&l->tls, texts), reader_copy_string(in));
        else if (is(key, "tls"))
            l->tls.enabled = ferry_get_bool(in);
        else if (is(key, "url"))
            get_text(in, &l->url);
        else if (is(key, "pipeline"))
            get_text(in, &l->pipeline);
        else if (is(key, "origin"))
            get_text(in, &l->origin);
        else if (is(key, "address"))
            unpack_address(in, l);
        else
            ferry_get_packed(in);
    }
    if (!l->url || !l->pipeline) reader_fail(in, FERRY_EARGS);
}

config *config_unpack(ferry_in *in, problem *p) {
    config *c = config_new();
    for (uint32_t pairs = ferry_get_map(in); pairs; pairs--) {
        ferry_str key = ferry_get_str(in);
        const setting *s = setting_find(key);
        if (s && setting_is_string(s))
            get_text(in, setting_string(s, c));
        else if (s)
            get_number(in, s, setting_number(s, c), p);
        else if (is(key, "file"))
            get_text(in, &c->file);
        else if (is(key, "modules"))
            for (uint32_t left = ferry_get_array(in); left && !in->error; left--)
                unpack_module(in, config_add_module(c));
        else if (is(key, "listen"))
            for (uint32_t left = ferry_get_array(in); left && !in->error; left--)
                unpack_listener(in, config_add_listener(c), p);
        else
            ferry_get_packed(in);
    }
    if (!ferry_in_error(in)) return c;
    problem_set(p, "the packed configuration is malformed");
    config_free(c);
    return NULL;
}
