/* Links, and how they travel: as a name and a distance within the batch, never as a pointer. */
#include "worker/outbound/link.h"

#include "shared/codec/reader.h"
#include "shared/codec/writer.h"

#include <stdlib.h>

static map residents; /* by name */
static bool residents_closed;

static void link_release(attachment *a) {
    outbound_link *l = (outbound_link *)a;
    if (!a->ctx && map_get(&residents, text_from(l->name)) == l)
        map_remove(&residents, text_from(l->name));
    if (l->conn) {
        l->conn->extras->link = NULL;
        conn_close(l->conn);
    }
    free(l->name);
    free(l->url);
    free(l);
}

/* Takes over the strings. */
static outbound_link *link_new(ferry_ctx *owner, char *name, char *url) {
    outbound_link *l = must_alloc(sizeof *l);
    *l = (outbound_link){.attachment.kind = &link_attachment, .name = name, .url = url};
    list_init(&l->attachment.link);
    if (owner)
        attachment_add(&l->attachment, &link_attachment, owner);
    else
        map_put(&residents, text_from(name), l);
    return l;
}

static void link_join(outbound_link *l, conn *c) {
    l->conn = c;
    conn_extras(c)->link = l;
}

void link_add(ferry_ctx *owner, const char *name, const char *url, conn *c) {
    link_join(link_new(owner, must_copy(name, strlen(name)), must_copy(url, strlen(url))), c);
}

void link_end(conn *c) {
    if (link_of(c)) attachment_release(&link_of(c)->attachment);
}

outbound_link *link_find(const ferry_ctx *owner, const char *name) {
    if (!owner) {
        outbound_link *l = map_get(&residents, text_from(name));
        return l && l->conn->phase == CONN_OPEN ? l : NULL;
    }
    if (!owner->conn->extras) return NULL;
    LIST_EACH(attachment, a, &owner->conn->extras->attachments, link) {
        outbound_link *l = (outbound_link *)a;
        if (a->kind == &link_attachment && l->conn->phase == CONN_OPEN && !strcmp(l->name, name))
            return l;
    }
    return NULL;
}

ferry_ctx *ferry_outbound(ferry_ctx *owner, const char *name) {
    const outbound_link *l = name && self_on_loop ? link_find(owner, name) : NULL;
    return l ? pipeline_last(l->conn) : NULL;
}

ferry_ctx *ferry_owner(ferry_ctx *ctx) {
    return ctx && link_of(ctx->conn) ? link_of(ctx->conn)->attachment.ctx : NULL;
}

void link_gather(conn *root, link_group *g) {
    g->members[0] = root;
    g->count = 1;
    for (uint32_t i = 0; i < g->count; i++) {
        if (!g->members[i]->extras) continue;
        LIST_EACH(attachment, a, &g->members[i]->extras->attachments, link) {
            if (a->kind != &link_attachment) continue;
            MUST(g->count < LINK_LARGEST_GROUP);
            ((outbound_link *)a)->distance = g->count - i;
            g->members[g->count++] = ((outbound_link *)a)->conn;
        }
    }
}

static void link_save(const attachment *a, ferry_out *out) {
    const outbound_link *l = (const outbound_link *)a;
    ferry_put_array(out, 3);
    writer_put_string(out, l->name);
    writer_put_string(out, l->url);
    ferry_put_uint(out, l->distance);
}

static int link_restore(ferry_ctx *ctx, ferry_in *in) {
    if (ferry_get_array(in) != 3) return FERRY_EARGS;
    char *name = reader_copy_string(in), *url = reader_copy_string(in);
    link_new(ctx, name, url)->distance = ferry_get_u32(in);
    return ferry_in_error(in);
}

/* One whose owner was dropped by the new code has no link, and is closed. */
void link_rejoin(conn *const *conns, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        conn *c = conns[i];
        if (conn_is_outbound(c) && !link_of(c)) conn_close(c);
        if (!c->extras) continue;
        LIST_EACH(attachment, a, &c->extras->attachments, link) {
            if (a->kind != &link_attachment) continue;
            outbound_link *l = (outbound_link *)a;
            MUST(l->distance < count - i);
            link_join(l, conns[i + l->distance]);
        }
    }
}

void link_close_residents(void) {
    residents_closed = true;
    LIST_EACH(conn, c, &conn_all, link) {
        if (c->kind == CONN_RESIDENT) conn_close(c);
    }
}

bool link_takes_residents(void) {
    return !residents_closed;
}

const attachment_kind link_attachment = {"link", link_release, link_save, link_restore, NULL};
