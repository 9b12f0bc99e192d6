/* Which handlers are interested in which names. Every operation takes constant time. */
#include "worker/bus/roster.h"

#include "worker/bus/bus.h"

#include <stdlib.h>

typedef struct group {
    list members;
    size_t length;
    char name[];
} group;

typedef struct member {
    attachment attachment;
    list link;
    struct membership {
        group *group;
        ferry_ctx *ctx;
    } key;
} member;

static list *next_to_visit; /* NULL once the group is gone */

static ferry_str membership_bytes(const struct membership *key) {
    return (ferry_str){(const char *)key, sizeof *key};
}

static member *member_find(roster *r, ferry_ctx *ctx, ferry_str name) {
    return map_get(&r->members,
                   membership_bytes(&(struct membership){map_get(&r->groups, name), ctx}));
}

int roster_join(roster *r, ferry_ctx *ctx, ferry_str name) {
    if (name.len > RECORD_LONGEST_NAME) return FERRY_ETOOBIG;
    if (member_find(r, ctx, name)) return 0;
    group *g = map_get(&r->groups, name);
    if (!g) {
        g = must_alloc(sizeof *g + name.len);
        list_init(&g->members);
        g->length = name.len;
        if (name.len) memcpy(g->name, name.ptr, name.len);
        map_put(&r->groups, (ferry_str){g->name, g->length}, g);
    }
    member *m = must_alloc(sizeof *m);
    m->key = (struct membership){g, ctx};
    map_put(&r->members, membership_bytes(&m->key), m);
    list_append(g->members.next, &m->link); /* first, so a visit in progress passes it by */
    attachment_add(&m->attachment, &r->kind, ctx);
    presence_of(ctx->conn);
    return 0;
}

bool roster_has(roster *r, ferry_ctx *ctx, ferry_str name) {
    return member_find(r, ctx, name);
}

void roster_leave(roster *r, ferry_ctx *ctx, ferry_str name) {
    member *m = member_find(r, ctx, name);
    if (m) attachment_release(&m->attachment);
}

void roster_release(attachment *a) {
    member *m = (member *)a;
    roster *r = CONTAINER_OF(a->kind, roster, kind);
    group *g = m->key.group;
    if (next_to_visit == &m->link) next_to_visit = m->link.next;
    list_remove(&m->link);
    free(map_remove(&r->members, membership_bytes(&m->key)));
    if (!list_empty(&g->members)) return;
    if (next_to_visit == &g->members) next_to_visit = NULL;
    free(map_remove(&r->groups, (ferry_str){g->name, g->length}));
}

void roster_save(const attachment *a, ferry_out *out) {
    const group *g = ((const member *)a)->key.group;
    ferry_put_bin(out, (ferry_str){g->name, g->length});
}

void roster_visit(roster *r, ferry_str name, roster_visitor *visit, void *arg) {
    group *g = map_get(&r->groups, name);
    if (!g) return;
    const list *end = &g->members;
    for (next_to_visit = end->next; next_to_visit && next_to_visit != end;) {
        ferry_ctx *ctx = CONTAINER_OF(next_to_visit, member, link)->key.ctx;
        next_to_visit = next_to_visit->next;
        if (conn_is_live(ctx->conn) && bus_reaches_conn(ctx->conn)) visit(ctx, arg);
    }
    next_to_visit = NULL;
}
