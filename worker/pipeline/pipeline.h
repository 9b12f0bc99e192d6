/* A connection's chain of handlers: events are fired inward, and operations go outward. */
#pragma once

#include "worker/connection/conn.h"
#include "worker/pipeline/handler.h"

struct ferry_msg {
    const char *type; /* NULL for bytes */
    void *data;
    size_t length;
};

struct ferry_ctx {
    ferry_ctx *next, *prev; /* a removed one keeps both, so events in progress find their way */
    const handler *handler;
    conn *conn;
    buffer input;  /* what `decode` has not used yet */
    uint32_t seen; /* of that, what it has already waited on */
    bool added;    /* at run time, rather than by the listener's pipeline */
    bool opened;   /* so `close` is owed */
    bool decoding;
    bool removed;
    alignas(max_align_t) unsigned char state[];
};

/* Whether it is in the pipeline of a live connection, and so may be edited or have attachments. */
static inline bool ctx_is_live(const ferry_ctx *ctx) {
    return ctx && !ctx->removed && conn_is_live(ctx->conn);
}

static inline scope ctx_enter(const ferry_ctx *ctx) {
    return scope_switch((scope){ctx->conn, ctx->handler->entry.id});
}

static inline ferry_ctx *pipeline_last(const conn *c) {
    ferry_ctx *last = c->head;
    while (last && last->next) last = last->next;
    return last;
}

/* The first handler from `at` outward that takes writes, or NULL. */
static inline ferry_ctx *ctx_next_writer(ferry_ctx *at) {
    while (at && (!at->handler->hooks.write || at->removed)) at = at->prev;
    return at;
}

/* Calls a hook that takes only the context, and raises its failure. */
void ctx_call(ferry_ctx *ctx, int (*hook)(ferry_ctx *ctx));

/* Raises a hook's failure at that handler. */
void ctx_fail(ferry_ctx *ctx, int code);

/* Links a new context in after `prev`, or first. It calls no hook. NULL if memory is short. */
ferry_ctx *ctx_new(conn *c, ferry_ctx *prev, const handler *h);

/* Like ferry_write, and frees the buffer. It hands the memory over if it can, rather than copy. */
int ctx_write_buffer(ferry_ctx *ctx, buffer *bytes);

/* Gives bytes to the first handler from `ctx` on that takes them. */
void pipeline_deliver(ferry_ctx *ctx, ferry_str bytes);

/* Runs `decode` on what the handler holds. */
void pipeline_decode_held(ferry_ctx *ctx);

/* Runs every decoder that holds input. */
void pipeline_replay(conn *c);
size_t pipeline_held_bytes(const conn *c);

/* Sends a message outward through all the handlers. */
int pipeline_write_from_tail(conn *c, ferry_msg *msg);

/* Calls the hook at that offset in ferry_hooks on each handler. Returns whether any has it. */
bool pipeline_broadcast(conn *c, size_t hook_offset);
#define PIPELINE_BROADCAST(c, hook) pipeline_broadcast(c, offsetof(ferry_hooks, hook))

void pipeline_tell_writable(conn *c, bool writable);

/* Its life: built, opened (each handler that has not been), closed, and freed. */
int pipeline_build(conn *c, const pipeline *p);
void pipeline_open(conn *c);
void pipeline_arrive(conn *c); /* after a move: `moved`, or `open` for a handler that is new */
void pipeline_close(conn *c);
void pipeline_free_removed(conn *c);
void pipeline_free(conn *c);
