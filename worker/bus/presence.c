/* What the bus knows of a connection or an actor, from its first use of the bus to its end. */
#include "worker/bus/presence.h"

#include "shared/codec/reader.h"
#include "shared/log/log.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/pipeline/pipeline.h"

#include <stdlib.h>

static map by_handle;
static presence *last_found; /* records for one handle tend to come together */

presence *presence_of(conn *c) {
    conn_extras_block *extras = conn_extras(c);
    if (UNLIKELY(!extras->presence)) {
        extras->presence = must_alloc(sizeof(presence));
        extras->presence->conn = c;
        list_init(&extras->presence->link);
    }
    return extras->presence;
}

presence *presence_find(ferry_handle h) {
    if (!last_found || last_found->handle != h) last_found = map_get(&by_handle, map_number(&h));
    return last_found;
}

void presence_list(presence *p) {
    last_found = NULL;
    if (p->handle) map_put(&by_handle, map_number(&p->handle), p);
}

static void presence_unlist(presence *p) {
    if (p->handle && presence_find(p->handle) == p) map_remove(&by_handle, map_number(&p->handle));
    last_found = NULL;
}

void presence_free(presence *p) {
    presence_unlist(p);
    list_remove(&p->link);
    if (p->conn) {
        p->conn->extras->presence = NULL;
        p->conn->detached = false;
    }
    free(p->key);
    free(p);
}

void presence_each(void (*visit)(presence *p)) {
    size_t count = by_handle.count, cursor = 0;
    ferry_handle *all = must_alloc(count * sizeof *all);
    for (size_t i = 0; i < count; i++) all[i] = ((presence *)map_next(&by_handle, &cursor))->handle;
    for (size_t i = 0; i < count; i++)
        if (presence_find(all[i])) visit(presence_find(all[i]));
    free(all);
}

void presence_close(conn *c) {
    presence *p = presence_peek(c);
    if (!p || !p->handle) return;
    if (p->key) {
        /* It stays listed with no connection, in case a task for it is on its way. */
        outbox_post(&(record){.type = RECORD_RELEASE, .target = p->handle, .token = p->tasks});
        p->conn = NULL;
        p->flags &= ~ACTOR_WAS_RESET;
        c->extras->presence = NULL;
        if (c->detached) bus_attach_presence(p);
        c->detached = false;
        return;
    }
    if (handles_free(self.commons.handles, p->handle, false))
        outbox_post(&(record){.type = RECORD_GONE, .target = p->handle});
    presence_unlist(p);
    p->handle = 0;
}

void presence_forget(conn *c) {
    if (presence_peek(c)) presence_free(presence_peek(c));
}

bool presence_is_taken(const conn *c) {
    return !presence_peek(c) || presence_peek(c)->sent <= outbox_taken();
}

ferry_handle presence_handle(const conn *c) {
    return presence_peek(c) ? presence_peek(c)->handle : 0;
}

ferry_handle ferry_handle_of(ferry_ctx *ctx) {
    if (!ctx) return 0;
    if (!conn_is_live(ctx->conn) || presence_handle(ctx->conn)) return presence_handle(ctx->conn);
    presence *p = presence_of(ctx->conn);
    p->handle = handles_take(self.commons.handles, self.id);
    presence_list(p);
    if (!p->handle) {
        log_limited(FERRY_WARN, "all of max_handles are in use");
        self_count(bus_refused);
    }
    return p->handle;
}

bool ferry_handle_is_alive(ferry_handle h) {
    return self.commons.bus && handles_owner(self.commons.handles, h);
}

void presence_save(const conn *c, ferry_out *out) {
    const presence *p = presence_peek(c);
    ferry_put_bool(out, p);
    if (!p) return;
    ferry_put_uint(out, p->handle);
    ferry_put_uint(out, c->detached ? p->position : bus_position());
    ferry_put_bin(out, (ferry_str){p->key, p->key_length});
    ferry_put_uint(out, p->tasks);
    ferry_put_int(out, p->flags);
}

void presence_restore(conn *c, ferry_in *in) {
    if (!ferry_get_bool(in)) return;
    presence *p = presence_of(c);
    p->handle = ferry_get_u64(in);
    bus_detach_at(p, ferry_get_u64(in));
    ferry_str key = ferry_get_str(in);
    if (key.len) p->key = must_copy(key.ptr, p->key_length = key.len);
    p->tasks = ferry_get_u64(in);
    p->flags = ferry_get_i32(in);
    if (p->key) actor_set_idle_timeout(c);
}
