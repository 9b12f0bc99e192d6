/* Builds, edits and ends a connection's chain of handlers. */
#include "worker/pipeline/attachment.h"
#include "worker/pipeline/pipeline.h"

#include <stdlib.h>

ferry_ctx *ctx_new(conn *c, ferry_ctx *prev, const handler *h) {
    size_t size = sizeof(ferry_ctx) + h->hooks.state.size;
    ferry_ctx *ctx = malloc(size); /* calloc would pass the allocator's fast cache by */
    if (!ctx) return NULL;
    ferry_ctx **link = prev ? &prev->next : &c->head;
    *ctx = (ferry_ctx){.next = *link, .prev = prev, .handler = h, .conn = c};
    memset(ctx->state, 0, h->hooks.state.size);
    if (ctx->next) ctx->next->prev = ctx;
    *link = ctx;
    return ctx;
}

static void ctx_open(ferry_ctx *ctx) {
    ctx->opened = true;
    if (ctx->handler->hooks.open) ctx_call(ctx, ctx->handler->hooks.open);
}

static void ctx_close(ferry_ctx *ctx) {
    if (ctx->opened && ctx->handler->hooks.close) {
        ctx->opened = false;
        scope outer = ctx_enter(ctx);
        ctx->handler->hooks.close(ctx);
        scope_switch(outer);
    }
    ctx->opened = false;
}

static void ctx_free(ferry_ctx *ctx) {
    if (ctx->handler->hooks.state.release) {
        scope outer = scope_switch((scope){NULL, ctx->handler->entry.id});
        ctx->handler->hooks.state.release(ctx->state);
        scope_switch(outer);
    }
    buffer_free(&ctx->input);
    free(ctx);
}

int pipeline_build(conn *c, const pipeline *p) {
    ferry_ctx *last = pipeline_last(c);
    for (size_t i = 0; i < p->count; i++)
        if (!(last = ctx_new(c, last, p->handlers[i]))) return FERRY_ENOMEM;
    return 0;
}

void pipeline_open(conn *c) {
    for (ferry_ctx *at = c->head; at; at = at->next)
        if (!at->opened && !at->removed) ctx_open(at);
}

void pipeline_arrive(conn *c) {
    for (ferry_ctx *at = c->head; at; at = at->next) {
        if (at->removed) continue;
        if (!at->opened)
            ctx_open(at);
        else if (at->handler->hooks.moved)
            ctx_call(at, at->handler->hooks.moved);
    }
}

/* Innermost first, so that last words still pass the encoders. */
void pipeline_close(conn *c) {
    for (ferry_ctx *at = pipeline_last(c); at; at = at->prev) {
        ctx_close(at);
        buffer_free(&at->input);
    }
    attachment_release_all(c, NULL);
}

void pipeline_free_removed(conn *c) {
    if (!c->extras) return;
    ferry_str removed = buffer_bytes(&c->extras->removed);
    for (size_t at = 0; at < removed.len; at += sizeof(void *)) {
        void *ctx;
        memcpy(&ctx, removed.ptr + at, sizeof ctx);
        ctx_free(ctx);
    }
    buffer_free(&c->extras->removed);
}

void pipeline_free(conn *c) {
    attachment_release_all(c, NULL);
    pipeline_free_removed(c);
    while (c->head) {
        ferry_ctx *first = c->head;
        c->head = first->next;
        ctx_free(first);
    }
}

void *ferry_state(ferry_ctx *ctx) {
    return ctx && ctx->handler->hooks.state.size ? ctx->state : NULL;
}

void *ferry_handler_arg(const ferry_ctx *ctx) {
    return ctx ? ctx->handler->hooks.arg : NULL;
}

ferry_ctx *ferry_find(ferry_ctx *ctx, const char *name) {
    ferry_ctx *at = ctx && name ? ctx->conn->head : NULL;
    while (at && strcmp(at->handler->entry.name, name) != 0) at = at->next;
    return at;
}

static ferry_ctx *ctx_insert(conn *c, ferry_ctx *prev, const char *name) {
    const handler *h = handler_find(name);
    size_t count = 0;
    for (const ferry_ctx *at = c->head; at; at = at->next) count++;
    ferry_ctx *ctx = h && count < PIPELINE_LONGEST ? ctx_new(c, prev, h) : NULL;
    if (ctx) ctx->added = true;
    return ctx;
}

static ferry_ctx *ctx_add(conn *c, ferry_ctx *prev, const char *name) {
    ferry_ctx *ctx = ctx_insert(c, prev, name);
    if (ctx) ctx_open(ctx);
    return ctx;
}

ferry_ctx *ferry_add_before(ferry_ctx *ctx, const char *name) {
    return ctx_is_live(ctx) ? ctx_add(ctx->conn, ctx->prev, name) : NULL;
}

ferry_ctx *ferry_add_after(ferry_ctx *ctx, const char *name) {
    return ctx_is_live(ctx) ? ctx_add(ctx->conn, ctx, name) : NULL;
}

ferry_ctx *ferry_add_last(ferry_ctx *ctx, const char *name) {
    if (!ctx || !conn_is_live(ctx->conn)) return NULL;
    return ctx_add(ctx->conn, pipeline_last(ctx->conn), name);
}

/* The context lives on until no callback or listener of the connection can still hold it. */
static void ctx_unlink(ferry_ctx *ctx) {
    conn *c = ctx->conn;
    *(ctx->prev ? &ctx->prev->next : &c->head) = ctx->next;
    if (ctx->next) ctx->next->prev = ctx->prev;
    ctx->removed = true;
    ctx_close(ctx);
    attachment_release_all(c, ctx);
    void *pointer = ctx;
    MUST(buffer_append(&conn_extras(c)->removed, &pointer, sizeof pointer) == 0);
    conn_touch(c);
}

static void ctx_pass_input_on(ferry_ctx *ctx) {
    if (!ctx->decoding && buffer_length(&ctx->input)) pipeline_decode_held(ctx);
}

int ferry_remove(ferry_ctx *ctx) {
    if (!ctx_is_live(ctx)) return FERRY_ECLOSED;
    ctx_unlink(ctx);
    ctx_pass_input_on(ctx);
    return 0;
}

ferry_ctx *ferry_replace(ferry_ctx *ctx, const char *name) {
    ferry_ctx *successor = ctx_is_live(ctx) ? ctx_insert(ctx->conn, ctx, name) : NULL;
    if (!successor) return NULL;
    ctx_unlink(ctx);
    ctx_open(successor);
    ctx_pass_input_on(ctx);
    return successor;
}
