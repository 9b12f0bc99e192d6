/* Writes on their way out, through the earlier handlers to the connection's output. */
#include "shared/log/log.h"
#include "worker/pipeline/pipeline.h"

static inline int write_from(conn *c, ferry_ctx *from, ferry_msg *msg) {
    if (UNLIKELY(!conn_takes_output(c))) return FERRY_ECLOSED;
    ferry_ctx *at = ctx_next_writer(from);
    if (at) {
        scope outer = ctx_enter(at);
        int code = at->handler->hooks.write(at, msg);
        scope_switch(outer);
        return code;
    }
    if (LIKELY(!msg->type)) return conn_write(c, (ferry_str){msg->data, msg->length});
    log_limited(FERRY_WARN,
                "%s wrote a \"%s\", which no handler of pipeline \"%s\" turns into bytes",
                registry_label(scope_now().activity), msg->type, c->endpoint->pipeline->entry.name);
    return FERRY_EINVAL;
}

int ferry_write_msg(ferry_ctx *ctx, ferry_msg *msg) {
    return ctx ? write_from(ctx->conn, ctx->prev, msg) : FERRY_ECLOSED;
}

int ferry_write(ferry_ctx *ctx, ferry_str bytes) {
    if (UNLIKELY(!ctx)) return FERRY_ECLOSED;
    return write_from(ctx->conn, ctx->prev, &(ferry_msg){NULL, (void *)bytes.ptr, bytes.len});
}

int ferry_write_object(ferry_ctx *ctx, const char *type, void *object) {
    return type ? ferry_write_msg(ctx, &(ferry_msg){type, object, 0}) : FERRY_EINVAL;
}

int ctx_write_buffer(ferry_ctx *ctx, buffer *bytes) {
    conn *c = ctx->conn;
    int code = 0;
    if (buffer_length(bytes)) {
        bool direct = conn_takes_output(c) && !ctx_next_writer(ctx->prev);
        code = direct ? conn_take_output(c, bytes) : ferry_write(ctx, buffer_bytes(bytes));
    }
    buffer_free(bytes);
    return code;
}

int pipeline_write_from_tail(conn *c, ferry_msg *msg) {
    return write_from(c, pipeline_last(c), msg);
}
