/* Actors. Each kind is a handler, and a pipeline of that one handler for connections with no
 * socket. */
#include "shared/log/log.h"
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/connection/endpoint.h"
#include "worker/pipeline/pipeline.h"
#include "worker/task/future.h"

#include <stdlib.h>

/* No URL can have this in its scheme. */
#define PIPELINE_PREFIX "actor "

typedef struct actor_name {
    size_t length;
    char bytes[RECORD_LONGEST_KEY];
} actor_name;

typedef struct actor_kind {
    entry entry;
    pipeline *pipeline;
} actor_kind;

typedef struct singleton {
    entry entry;
    const char *kind, *key;
} singleton;

static registry_kind actor_kinds = {.noun = "actor"}, singletons = {.noun = "singleton"};

int ferry_actor(ferry_module *m, const char *kind, const ferry_hooks *hooks, size_t size,
                uint32_t idle_timeout) {
    if (ferry_handler(m, kind, hooks, size)) return registry_error();
    char *name = must_format(PIPELINE_PREFIX "%s", kind);
    actor_kind *added =
        ferry_pipeline(m, name, kind) ? NULL : registry_add(m, &actor_kinds, kind, sizeof *added);
    if (added) {
        added->pipeline = registry_find(&pipeline_kind, text_from(name));
        ((handler *)registry_find(&handler_kind, text_from(kind)))->is_actor = true;
        added->pipeline->for_actors = true;
        added->pipeline->idle_timeout = idle_timeout;
    }
    free(name);
    return registry_error();
}

static int actor_name_make(actor_name *name, const char *kind, ferry_str key) {
    ferry_str kind_name = ferry_cstr(kind);
    if (!registry_find(&actor_kinds, kind_name)) return FERRY_EUNKNOWN;
    if (key.len > RECORD_LONGEST_NAME) return FERRY_ETOOBIG;
    memcpy(name->bytes, kind_name.ptr, kind_name.len + 1);
    if (key.len) memcpy(name->bytes + kind_name.len + 1, key.ptr, key.len);
    name->length = kind_name.len + 1 + key.len;
    return 0;
}

static record actor_record(const actor_name *name) {
    return (record){.type = RECORD_ACTOR_RUN, .key = {name->bytes, name->length}};
}

int ferry_actor_singleton(ferry_module *m, const char *kind, const char *key) {
    actor_name name;
    if (actor_name_make(&name, kind, ferry_cstr(key)))
        return registry_fail(m, FERRY_EINVAL,
                             "a singleton needs a kind of actor that is registered already, "
                             "and a key of at most %d bytes",
                             RECORD_LONGEST_NAME);
    singleton *s = registry_add(m, &singletons, NULL, sizeof *s);
    if (!s) return registry_error();
    s->kind = registry_copy_text(kind);
    s->key = registry_copy_text(ferry_cstr(key).ptr);
    return 0;
}

void actor_start_singletons(void) {
    for (uint32_t id = registry_first(); id <= registry_count(); id++) {
        const singleton *s = (const singleton *)registry_entry(id);
        actor_name name;
        if (s->entry.kind != &singletons || actor_name_make(&name, s->kind, text_from(s->key)))
            continue;
        record r = actor_record(&name);
        r.code = (int)self.generation;
        outbox_post(&r);
    }
}

int ferry_actor_tell(const char *kind, ferry_str key, const char *task, const ferry_out *args) {
    actor_name name;
    int code = actor_name_make(&name, kind, key);
    return code ? code : ask_tell(actor_record(&name), task, args);
}

ferry_future ferry_actor_ask(const char *kind, ferry_str key, const char *task,
                             const ferry_out *args) {
    actor_name name;
    int code = actor_name_make(&name, kind, key);
    if (!code) return ask_send(actor_record(&name), task, args);
    return future_done(code, code == FERRY_EUNKNOWN ? "no kind of actor has that name"
                                                    : "the key is too long");
}

static const presence *actor_of(const ferry_ctx *ctx) {
    const presence *p = ctx ? presence_peek(ctx->conn) : NULL;
    return p && p->key ? p : NULL;
}

ferry_str ferry_actor_key(const ferry_ctx *ctx) {
    const presence *p = actor_of(ctx);
    if (!p) return FERRY_STR("");
    size_t skipped = strlen(p->key) + 1;
    return skipped <= p->key_length ? text_after((ferry_str){p->key, p->key_length}, skipped)
                                    : FERRY_STR("");
}

bool ferry_actor_was_reset(const ferry_ctx *ctx) {
    return actor_of(ctx) && (actor_of(ctx)->flags & ACTOR_WAS_RESET);
}

void actor_set_idle_timeout(conn *c) {
    bool endless = presence_of(c)->flags & ACTOR_SINGLETON;
    conn_set_idle_timeout(c, endless ? 0 : c->endpoint->pipeline->idle_timeout);
}

static bool actor_open(presence *p) {
    const actor_kind *kind = registry_find(&actor_kinds, text_from(p->key));
    if (!kind) {
        log_limited(FERRY_WARN, "this generation has no actor \"%s\"", p->key);
        outbox_post(
            &(record){.type = RECORD_RELEASE, .target = p->handle, .token = RELEASE_REGARDLESS});
        return false;
    }
    conn *c = no_transport_conn(endpoint_find(FERRY_STR(""), text_from(kind->pipeline->entry.name)),
                                &(peer){0}, NULL);
    c->input_half = HALF_ENDED;
    c->detached = !list_empty(&p->link);
    conn_extras(c)->presence = p;
    p->conn = c;
    actor_set_idle_timeout(c);
    conn_open(c);
    if (conn_on_quiet) conn_on_quiet(); /* this worker may be retiring already */
    return true;
}

void actor_create(const record *r) {
    presence *p = must_alloc(sizeof *p);
    *p = (presence){.handle = r->target,
                    .key = must_copy(r->key.ptr, r->key.len),
                    .key_length = r->key.len,
                    .flags = r->code};
    list_init(&p->link);
    presence_list(p);
    actor_open(p);
}

/* Counts a task. One that comes for an actor that has just ended or failed starts it again, unless
 * it is the task that the actor was opened for. */
bool actor_revive(presence *p) {
    if (p->conn && p->conn->failed && p->tasks) conn_close(p->conn);
    if (p->conn) conn_end_handlers(p->conn);
    p->tasks++;
    return p->conn || actor_open(p);
}
