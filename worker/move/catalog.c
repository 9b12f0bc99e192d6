/* What one generation tells another about its handlers and pipelines. */
#include "worker/move/catalog.h"

#include "shared/codec/reader.h"
#include "shared/codec/writer.h"

#include <stdlib.h>

static void pack_handler(const entry *e, ferry_out *out) {
    const ferry_hooks *hooks = &((const handler *)e)->hooks;
    ferry_put_array(out, 7);
    writer_put_string(out, e->name);
    writer_put_string(out, hooks->was);
    ferry_put_uint(out, hooks->state.restore ? hooks->state.min_version : 0);
    ferry_put_uint(out, hooks->state.restore ? hooks->state.version : 0);
    ferry_put_bool(out, hooks->timer);
    ferry_put_bool(out, hooks->message || hooks->encode);
    ferry_put_bool(out, hooks->gone);
}

static void pack_pipeline(const entry *e, ferry_out *out) {
    const pipeline *p = (const pipeline *)e;
    ferry_put_array(out, (uint32_t)p->count + 1);
    writer_put_string(out, e->name);
    for (size_t i = 0; i < p->count; i++) writer_put_string(out, p->handlers[i]->entry.name);
}

static void pack_kind(const registry_kind *kind, void (*pack)(const entry *, ferry_out *),
                      ferry_out *out) {
    ferry_put_array(out, kind->names.count);
    for (uint32_t id = 1; id <= registry_count(); id++) {
        const entry *e = registry_entry(id);
        if (e->kind == kind && registry_find(kind, text_from(e->name)) == e) pack(e, out);
    }
}

int catalog_pack(ferry_out *out) {
    ferry_put_array(out, 2);
    pack_kind(&handler_kind, pack_handler, out);
    pack_kind(&pipeline_kind, pack_pipeline, out);
    return out->error;
}

static void unpack_handler(catalog *c, ferry_in *in) {
    catalog_handler *h = must_alloc(sizeof *h);
    if (ferry_get_array(in) != 7) reader_fail(in, FERRY_EARGS);
    h->name = ferry_get_str(in);
    h->was = ferry_get_str(in);
    h->min_version = ferry_get_u32(in);
    h->version = ferry_get_u32(in);
    h->has_timer = ferry_get_bool(in);
    h->has_message = ferry_get_bool(in);
    h->has_gone = ferry_get_bool(in);
    if (in->error || map_get(&c->handlers, h->name)) {
        free(h);
        return;
    }
    map_put(&c->handlers, h->name, h);
    if (h->was.len) map_put(&c->former_names, h->was, h);
}

static void unpack_pipeline(catalog *c, ferry_in *in) {
    catalog_pipeline *p = must_alloc(sizeof *p);
    size_t count = (size_t)ferry_get_array(in) - 1;
    p->name = ferry_get_str(in);
    if (count > PIPELINE_LONGEST) reader_fail(in, FERRY_EARGS);
    for (; p->count < count && !in->error; p->count++)
        if (!(p->handlers[p->count] = map_get(&c->handlers, ferry_get_str(in))))
            reader_fail(in, FERRY_EARGS);
    if (in->error || map_get(&c->pipelines, p->name))
        free(p);
    else
        map_put(&c->pipelines, p->name, p);
}

int catalog_unpack(catalog *c, ferry_in *from) {
    ferry_str packed = ferry_get_packed(from);
    *c = (catalog){.bytes = must_copy(packed.ptr, packed.len)};
    ferry_in in = reader_over((ferry_str){c->bytes, packed.len});
    ferry_get_array(&in);
    for (uint32_t left = ferry_get_array(&in); left; left--) unpack_handler(c, &in);
    for (uint32_t left = ferry_get_array(&in); left; left--) unpack_pipeline(c, &in);
    return ferry_end(&in);
}

static void free_values(map *m) {
    size_t cursor = 0;
    for (void *value; (value = map_next(m, &cursor));) free(value);
    map_fini(m);
}

void catalog_fini(catalog *c) {
    free_values(&c->handlers);
    free_values(&c->pipelines);
    map_fini(&c->former_names);
    free(c->bytes);
    c->bytes = NULL;
}

const catalog_handler *catalog_successor(const catalog *c, const handler *h) {
    const catalog_handler *found = map_get(&c->handlers, text_from(h->entry.name));
    if (!found) found = map_get(&c->former_names, text_from(h->entry.name));
    return found ? found : map_get(&c->handlers, text_from(h->hooks.was));
}
