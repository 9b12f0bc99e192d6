/* Output that is written in place: straight into the connection's own, unless an earlier handler
 * has to see it. Nothing else may write between opening and closing. */
#pragma once

#include "worker/pipeline/pipeline.h"

typedef struct outlet {
    ferry_ctx *ctx;
    char *at;
    buffer *target;
} outlet;

/* For output that an earlier handler has to see. It is empty outside an open outlet. */
extern buffer outlet_detour;
int outlet_send_detour(ferry_ctx *ctx);

/* Makes room for at most `size` bytes. On failure the connection is closed. */
static inline bool outlet_open(outlet *o, ferry_ctx *ctx, size_t size) {
    if (UNLIKELY(!conn_takes_output(ctx->conn))) return false;
    *o = (outlet){.ctx = ctx, .target = LIKELY(!ctx->prev) ? &ctx->conn->output : &outlet_detour};
    o->at = buffer_reserve(o->target, size);
    if (UNLIKELY(!o->at)) conn_abort(ctx->conn);
    return o->at;
}

static inline void outlet_put(outlet *o, ferry_str bytes) {
    o->at = text_put(o->at, bytes);
}

static inline void outlet_put_number(outlet *o, uint64_t number, unsigned base) {
    o->at = text_put_number(o->at, number, base);
}

static inline int outlet_close(outlet *o) {
    buffer_commit(o->target, (size_t)(o->at - (o->target->data + o->target->tail)));
    if (UNLIKELY(o->target == &outlet_detour)) return outlet_send_detour(o->ctx);
    return conn_write(o->ctx->conn, FERRY_STR("")); /* applies the limits, and plans the flush */
}
