/* The client's side of MessagePack-RPC: sends calls, and matches each response to its future. */
#include "shared/base/idmap.h"
#include "shared/base/recycler.h"
#include "shared/codec/reader.h"
#include "shared/codec/scan.h"
#include "worker/loop/turn.h"
#include "worker/outbound/link.h"
#include "worker/protocols/protocols.h"
#include "worker/protocols/rpc/envelope.h"
#include "worker/protocols/rpc/reply.h"
#include "worker/protocols/rpc/request.h"
#include "worker/task/future.h"

#define CLIENT_HANDLER "rpc-client"

typedef struct client {
    idmap calls;
    uint32_t last_id; /* it moves, since a call that has timed out may still be answered */
    scan progress;    /* through the values of a message that is not whole */
} client;

/* Each pins the connection, so none is ever in a move. */
typedef struct open_call {
    uint64_t id;
    ferry_ctx *ctx;
    future *future;
} open_call;

static recycler spare;

static void call_forget(void *arg, int code) {
    open_call *call = arg;
    idmap_remove(&((client *)ferry_state(call->ctx))->calls, call->id);
    call->ctx->conn->extras->awaited--;
    conn_unpin(call->ctx->conn);
    recycler_give(&spare, call);
}

static void calls_fail(client *c, int code, const char *cause) {
    size_t cursor = 0;
    for (const open_call *call; (call = idmap_next(&c->calls, &cursor));)
        future_complete(call->future, code, text_from(cause));
}

/* Some servers take any value for an error, and some pair a number with the text. */
static ferry_str error_text(ferry_in *in) {
    ferry_str text = FERRY_STR("the server's error has no text");
    for (uint32_t left = ferry_peek(in) == FERRY_ARRAY ? ferry_get_array(in) : 1; left; left--) {
        ferry_kind kind = ferry_peek(in);
        if (kind == FERRY_STRING || kind == FERRY_BINARY) return ferry_get_str(in);
        ferry_get_packed(in);
    }
    return text;
}

/* Another ferry leads its errors with the name of a code, which comes off. */
static int error_code(ferry_str *text) {
    const char *colon = memchr(text->ptr, ':', text->len);
    ferry_str name = {text->ptr, colon ? (size_t)(colon - text->ptr) : 0};
    if (name.len + 2 > text->len || text->ptr[name.len + 1] != ' ') return FERRY_EFAILED;
    for (int code = FERRY_EFAILED; code >= FERRY_EIO; code--) {
        if (!text_equal(name, text_from(ferry_error_name(code)))) continue;
        *text = text_after(*text, name.len + 2);
        return code;
    }
    return FERRY_EFAILED;
}

static void client_take_response(client *c, uint64_t id, ferry_in *values) {
    const open_call *call = idmap_get(&c->calls, id);
    if (!call) return; /* it has timed out, or was cancelled */
    if (LIKELY(ferry_peek(values) == FERRY_NIL)) {
        ferry_get_nil(values);
        future_complete(call->future, 0, reader_rest(values));
        return;
    }
    ferry_str text = error_text(values);
    int code = error_code(&text);
    future_complete(call->future, code, text);
}

static void client_take_notification(ferry_ctx *ctx, ferry_str method, ferry_in *values) {
    ferry_ctx *to = ctx->next;
    while (to && !to->handler->hooks.message) to = to->next;
    if (!to) to = ferry_owner(ctx);
    if (!to || !to->handler->hooks.message || !conn_is_live(to->conn)) return;
    scope outer = ctx_enter(to);
    int code = to->handler->hooks.message(to, method, values);
    scope_switch(outer);
    if (code) ctx_fail(to, code);
}

static void client_refuse_request(ferry_ctx *ctx, ferry_str id) {
    ferry_out out = {0};
    reply_put_failure(&out, id, FERRY_EUNKNOWN, FERRY_STR("a client has no methods"));
    ctx_write_buffer(ctx, &out.bytes);
}

static ptrdiff_t client_refuse_input(ferry_ctx *ctx, int code, const char *cause) {
    ferry_fire_error(ctx, code, cause);
    ferry_close(ctx);
    return 0;
}

static ptrdiff_t client_decode(ferry_ctx *ctx, ferry_str in) {
    client *c = ferry_state(ctx);
    envelope e;
    ferry_str packed;
    if (!ctx->seen) c->progress.offset = 0;
    int code = envelope_take(in, ctx->conn->endpoint->limits, &c->progress, &e, &packed);
    if (code == ENVELOPE_MORE) return 0;
    if (code == ENVELOPE_TOO_DEEP)
        return client_refuse_input(ctx, FERRY_ETOOBIG,
                                   "the server's message nests deeper than max_depth");
    if (code == FERRY_ETOOBIG)
        return client_refuse_input(ctx, code, "the server's message is larger than max_message");
    if (code) return client_refuse_input(ctx, code, "the server's message is not MessagePack-RPC");

    ferry_in values = reader_over(packed);
    if (e.type == RPC_RESPONSE)
        client_take_response(c, e.answers, &values);
    else if (e.type == RPC_NOTIFICATION)
        client_take_notification(ctx, e.method, &values);
    else
        client_refuse_request(ctx, e.id);
    return (ptrdiff_t)(e.length + packed.len);
}

static int client_error(ferry_ctx *ctx, int code, const char *cause) {
    calls_fail(ferry_state(ctx), code, cause);
    return code;
}

static int client_eof(ferry_ctx *ctx) {
    ferry_close(ctx);
    return 0;
}

static void client_close(ferry_ctx *ctx) {
    char *cause =
        must_format("the connection %s ended before the reply came", conn_describe(ctx->conn));
    calls_fail(ferry_state(ctx), FERRY_ELOST, cause);
    free(cause);
}

/* Returns 0 if the call may be sent. */
static ferry_future call_refusal(ferry_ctx *ctx, const ferry_out *args) {
    const limits *allowed = ctx->conn->endpoint->limits;
    size_t size = ferry_out_bytes(args).len;
    int fault = writer_check(args, UINT32_MAX);
    if (fault) return future_done(fault, "the arguments are not whole values");
    if (size > allowed->max_message + scan_allowance(allowed->max_message))
        return future_done(FERRY_ETOOBIG, "the arguments are larger than max_message");
    if (((client *)ferry_state(ctx))->calls.count >= allowed->max_calls)
        return future_done(FERRY_EBUSY, "the connection has max_calls in flight");
    if (ctx->conn->unwritable && buffer_length(&ctx->conn->output) + size > allowed->max_output / 2)
        return future_done(FERRY_EBUSY, "the server is not reading the calls");
    return 0;
}

ferry_future ferry_rpc_call(ferry_ctx *from, const char *method, const ferry_out *args) {
    if (!self_on_loop) return 0;
    if (!ferry_is_open(from) || from->conn->phase != CONN_OPEN)
        return future_done(FERRY_ECLOSED, NULL);
    ferry_ctx *ctx = from->conn->head;
    while (ctx && ctx->handler->hooks.decode != client_decode) ctx = ctx->next;
    if (!ctx || !method)
        return future_done(FERRY_EINVAL, "a call needs a method, and an outbound RPC connection");
    ferry_future refusal = call_refusal(ctx, args);
    if (refusal) return refusal;

    client *c = ferry_state(ctx);
    open_call *call = recycler_take(&spare, sizeof *call);
    *call = (open_call){.ctx = ctx, .future = future_new()};
    /* Some servers keep an id in an int. */
    call->id = c->last_id = (uint32_t)idmap_add(&c->calls, c->last_id, INT32_MAX, call);
    conn_extras(ctx->conn)->awaited++;
    conn_pin(ctx->conn);
    if (conn_is_outbound(ctx->conn))
        conn_resume(ctx->conn, PAUSE_MOVE); /* or no reply could come */

    future *f = call->future;
    future_on_abandon(f, call_forget, call);
    future_set_deadline(f, turn_after(self.config->task_timeout));
    rpc_request request = request_of(c->last_id, method, args);
    int code = request_send(ctx, &request);
    if (code) future_complete(f, code, FERRY_STR(""));
    return f->id;
}

static int client_save(const void *state, ferry_out *out, uint32_t version) {
    return ferry_put_uint(out, ((const client *)state)->last_id);
}

static int client_restore(void *state, ferry_in *in, uint32_t version) {
    ((client *)state)->last_id = ferry_get_u32(in);
    return ferry_end(in);
}

static void client_release(void *state) {
    idmap_fini(&((client *)state)->calls);
}

int rpc_client_register(ferry_module *m) {
    FERRY_HANDLER(m, CLIENT_HANDLER, .decode = client_decode, .error = client_error,
                  .eof = client_eof, .close = client_close,
                  .state = {.size = sizeof(client),
                            .version = 1,
                            .save = client_save,
                            .restore = client_restore,
                            .release = client_release});
    return ferry_pipeline(m, CLIENT_HANDLER, CLIENT_HANDLER);
}
