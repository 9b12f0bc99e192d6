/* Events on their way in: bytes, typed messages, errors, and news for every handler. */
#include "shared/log/log.h"
#include "worker/pipeline/pipeline.h"

static void error_unhandled(ferry_ctx *origin, int code, const char *cause) {
    if (!conn_takes_output(origin->conn)) return;
    bool peers_fault = code == FERRY_EPROTOCOL || code == FERRY_ETOOBIG;
    log_limited(peers_fault ? FERRY_INFO : FERRY_WARN, "closing the connection %s: %s: %s: %s",
                conn_describe(origin->conn), origin->handler->entry.label, ferry_error_name(code),
                cause);
    self_count(closed_error);
    origin->conn->failed = true;
    ferry_finish(origin);
}

int ferry_fire_error(ferry_ctx *ctx, int code, const char *cause) {
    static unsigned depth; /* an error hook may raise an error, but not for ever */
    if (!ctx || !code) return code;
    if (!cause) cause = problem_describe(code);
    if (code == FERRY_ETOOBIG) self_count(messages_too_big);
    if (code == FERRY_EPROTOCOL) self_count(messages_malformed);

    int passed = code;
    for (ferry_ctx *at = ctx; at && passed && depth < PIPELINE_LONGEST; at = at->next) {
        if (!at->opened || !at->handler->hooks.error) continue;
        scope outer = ctx_enter(at);
        depth++;
        passed = at->handler->hooks.error(at, passed, cause);
        depth--;
        scope_switch(outer);
    }
    if (passed) error_unhandled(ctx, passed, cause);
    return code;
}

void ctx_fail(ferry_ctx *ctx, int code) {
    /* A connection that is already ending explains the failure, and has had its error. */
    if (conn_takes_output(ctx->conn) && !ctx->conn->deaf) ferry_fire_error(ctx, code, NULL);
}

void ctx_call(ferry_ctx *ctx, int (*hook)(ferry_ctx *ctx)) {
    scope outer = ctx_enter(ctx);
    int code = hook(ctx);
    scope_switch(outer);
    if (UNLIKELY(code)) ctx_fail(ctx, code);
}

/* What stands in a removed handler's place now, which may have been added since. */
static ferry_ctx *ctx_successor(const ferry_ctx *removed) {
    const ferry_ctx *before = removed->prev;
    while (before && before->removed) before = before->prev;
    return before ? before->next : removed->conn->head;
}

/* Returns how many of the bytes are dealt with. After a failure, that is all of them. */
static size_t decode_run(ferry_ctx *ctx, ferry_str bytes) {
    conn *c = ctx->conn;
    ferry_str rest = bytes;
    int failure = 0;
    scope outer = ctx_enter(ctx);
    ctx->decoding = true;
    while (rest.len && conn_takes_input(c) && !ctx->removed) {
        ptrdiff_t used = ctx->handler->hooks.decode(ctx, rest);
        if (UNLIKELY((size_t)used > rest.len)) {
            failure = used < 0 ? (int)used : FERRY_EINVAL;
            break;
        }
        ctx->seen = used ? 0 : (uint32_t)rest.len;
        if (!used) break;
        rest = text_after(rest, (size_t)used);
    }
    scope_switch(outer);
    if (UNLIKELY(ctx->seen > c->endpoint->limits->max_message + PAYLOAD_ALLOWANCE) && !c->pauses)
        failure = failure ? failure : FERRY_ETOOBIG;
    if (UNLIKELY(failure)) {
        ctx->seen = 0;
        ctx_fail(ctx, failure);
    } else if (UNLIKELY(ctx->removed) && rest.len) {
        pipeline_deliver(ctx_successor(ctx), rest);
    }
    ctx->decoding = false;
    return failure || ctx->removed || c->deaf ? bytes.len : bytes.len - rest.len;
}

void pipeline_decode_held(ferry_ctx *ctx) {
    if (LIKELY(ctx->handler->hooks.decode)) {
        size_t used = decode_run(ctx, buffer_bytes(&ctx->input));
        buffer_consume(&ctx->input, used);
        if (used) buffer_shrink(&ctx->input);
        return;
    }
    buffer inherited = ctx->input; /* in a move, from a decoder that the new code has dropped */
    ctx->input = (buffer){0};
    pipeline_deliver(ctx, buffer_bytes(&inherited));
    buffer_free(&inherited);
}

/* Decodes in place when it can, and copies only what is left over. */
static void decode_feed(ferry_ctx *ctx, ferry_str bytes) {
    if (UNLIKELY(ctx->decoding)) {
        ferry_fire_error(ctx, FERRY_EINVAL, "bytes were fired at a decoder from inside itself");
        return;
    }
    bool holding = buffer_length(&ctx->input);
    if (!holding) bytes = text_after(bytes, decode_run(ctx, bytes));
    if (buffer_append(&ctx->input, bytes.ptr, bytes.len))
        conn_abort(ctx->conn);
    else if (holding)
        pipeline_decode_held(ctx);
}

static inline void fire_from(ferry_ctx *at, ferry_msg *msg) {
    for (; at; at = at->next) {
        const ferry_hooks *hooks = &at->handler->hooks;
        if (UNLIKELY(!at->opened)) continue;
        if (hooks->decode && !msg->type) {
            decode_feed(at, (ferry_str){msg->data, msg->length});
            return;
        }
        if (!hooks->read) continue;
        scope outer = ctx_enter(at);
        int code = hooks->read(at, msg);
        scope_switch(outer);
        if (UNLIKELY(code)) ctx_fail(at, code);
        return;
    }
}

void pipeline_deliver(ferry_ctx *ctx, ferry_str bytes) {
    fire_from(ctx, &(ferry_msg){NULL, (void *)bytes.ptr, bytes.len});
}

int ferry_fire_msg(ferry_ctx *ctx, ferry_msg *msg) {
    if (UNLIKELY(!ctx || !conn_is_live(ctx->conn))) return FERRY_ECLOSED;
    fire_from(ctx->next, msg);
    return 0;
}

int ferry_fire_bytes(ferry_ctx *ctx, ferry_str bytes) {
    return ferry_fire_msg(ctx, &(ferry_msg){NULL, (void *)bytes.ptr, bytes.len});
}

int ferry_fire_object(ferry_ctx *ctx, const char *type, void *object) {
    return type ? ferry_fire_msg(ctx, &(ferry_msg){type, object, 0}) : FERRY_EINVAL;
}

bool ferry_msg_is_bytes(const ferry_msg *msg) {
    return !msg->type;
}

ferry_str ferry_msg_bytes(const ferry_msg *msg) {
    return msg->type ? FERRY_STR("") : (ferry_str){msg->data, msg->length};
}

void *ferry_msg_as(const ferry_msg *msg, const char *type) {
    if (!msg->type || !type) return NULL;
    return msg->type == type || strcmp(msg->type, type) == 0 ? msg->data : NULL;
}

size_t ferry_decode_seen(const ferry_ctx *ctx) {
    return ctx ? ctx->seen : 0;
}

/* The innermost decoder holds the oldest bytes. */
void pipeline_replay(conn *c) {
    for (ferry_ctx *at = pipeline_last(c); at; at = at->prev)
        if (buffer_length(&at->input) && at->opened) pipeline_decode_held(at);
}

size_t pipeline_held_bytes(const conn *c) {
    size_t total = 0;
    for (const ferry_ctx *at = c->head; at; at = at->next) total += buffer_length(&at->input);
    return total;
}

bool pipeline_broadcast(conn *c, size_t hook_offset) {
    bool heard = false;
    for (ferry_ctx *at = c->head; at; at = at->next) {
        int (*hook)(ferry_ctx *);
        memcpy(&hook, (const char *)&at->handler->hooks + hook_offset, sizeof hook);
        if (!hook || !at->opened) continue;
        heard = true;
        ctx_call(at, hook);
    }
    return heard;
}

void pipeline_tell_writable(conn *c, bool writable) {
    for (ferry_ctx *at = c->head; at; at = at->next) {
        if (!at->opened || !at->handler->hooks.writable) continue;
        scope outer = ctx_enter(at);
        int code = at->handler->hooks.writable(at, writable);
        scope_switch(outer);
        if (code) ctx_fail(at, code);
    }
}
