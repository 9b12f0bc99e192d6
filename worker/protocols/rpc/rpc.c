/* MessagePack-RPC: cuts messages out of the stream, runs their methods, and answers. */
#include "shared/codec/scan.h"
#include "shared/log/log.h"
#include "worker/protocols/protocols.h"
#include "worker/protocols/rpc/envelope.h"
#include "worker/protocols/rpc/notification.h"
#include "worker/protocols/rpc/reply.h"
#include "worker/task/call.h"
#include "worker/task/task.h"

#include <stdio.h>

enum { BATCH_BYTES = 64 * 1024 };

typedef struct method {
    entry entry;
    ferry_fn *fn;
    void *arg;
} method;

/* The replies to the calls of one read. Methods write straight into it. */
typedef struct batch {
    ferry_ctx *ctx;
    ferry_out out;
    size_t whole; /* bytes of finished replies; a running method's reply follows them */
    const method *last;
    ferry_str last_name;
    struct batch *outer;
} batch;

static registry_kind method_kind = {.noun = "method"};
static registry_kind blocking_kind = {.noun = "blocking method", .runnable = true};
static batch *open_batch;

static void failure_note(const ferry_call *call, reply_kind kind, int code, ferry_str cause) {
    self_count(calls_failed);
    if (kind == REPLY_NONE)
        log_limited(FERRY_WARN, "a notification failed in %s: %s: %.*s",
                    registry_label(call->activity), ferry_error_name(code), TEXT_ARGS(cause));
}

/* Ends a suspended call. `detail` holds its reply_kind. */
static void rpc_finish(ferry_call *call, int code, ferry_str outcome) {
    reply_kind kind = (reply_kind)(uintptr_t)call->detail;
    if (UNLIKELY(code)) failure_note(call, kind, code, outcome);
    if (kind == REPLY_NONE) return;
    ferry_out out = {0};
    if (UNLIKELY(code)) {
        reply_put_failure(&out, kind, call->token, code, outcome);
    } else {
        reply_begin(&out, kind, call->token);
        writer_put_packed(&out, outcome.len ? outcome : FERRY_STR("\xc0"), 1);
    }
    if (UNLIKELY(out.error)) ferry_abort(call->ctx);
    ctx_write_buffer(call->ctx, &out.bytes);
}

static const call_protocol rpc_calls = {.finish = rpc_finish};

static inline reply_kind reply_kind_of(const envelope *e) {
    return !e->has_id ? REPLY_NONE : e->negative_id ? REPLY_TO_NEGATIVE_ID : REPLY_TO_ID;
}

static void batch_put_failure(batch *b, const envelope *e, int code, ferry_str cause) {
    buffer_truncate(&b->out.bytes, b->whole);
    if (!e->has_id) return;
    reply_put_failure(&b->out, reply_kind_of(e), e->id, code, cause);
    if (b->out.error) ferry_abort(b->ctx);
    b->whole = buffer_length(&b->out.bytes);
}

/* An unknown notification is dropped: some clients introduce themselves with one. */
static __attribute__((noinline)) void batch_refuse_method(batch *b, const envelope *e) {
    char cause[256];
    snprintf(cause, sizeof cause, "no method is named \"%.*s\"", TEXT_ARGS(e->method));
    if (e->has_id) self_count(calls_failed);
    batch_put_failure(b, e, FERRY_EUNKNOWN, text_from(cause));
}

static inline void batch_call(batch *b, const envelope *e, ferry_str args) {
    if (!b->last || !text_equal(e->method, b->last_name)) {
        b->last = registry_find(&method_kind, b->last_name = e->method);
        if (UNLIKELY(!b->last)) {
            batch_refuse_method(b, e);
            return;
        }
    }
    reply_kind kind = reply_kind_of(e);
    ferry_call call = {
        .args = {(const uint8_t *)args.ptr, (const uint8_t *)args.ptr + args.len, 0},
        .reply = &b->out,
        .ctx = b->ctx,
        .arg = b->last->arg,
        .protocol = &rpc_calls,
        .token = e->id,
        .detail = (void *)(uintptr_t)kind, /* NOLINT(performance-no-int-to-ptr) */
        .activity = b->last->entry.id,
    };
    reply_begin(&b->out, kind, e->id);
    int code = call_run(&call, b->last->fn);
    if (UNLIKELY(!b->out.values && !code && !call.suspended)) code = ferry_put_nil(&b->out);

    if (LIKELY(!code && kind != REPLY_NONE && !call.suspended)) {
        b->whole = buffer_length(&b->out.bytes);
    } else if (call.suspended || !code) {
        buffer_truncate(&b->out.bytes, b->whole);
    } else {
        ferry_str cause = call_cause(&call, code);
        failure_note(&call, kind, code, cause);
        batch_put_failure(b, e, code, cause);
    }
}

/* Returns the message's length, 0 if it is not whole yet, or a failure. `progress` is how far the
 * arguments of a message that is not whole have been scanned. */
static inline ptrdiff_t message_measure(ferry_str in, envelope *e, scan *progress, size_t limit) {
    int code = envelope_read(in, e);
    if (UNLIKELY(code)) return code == ENVELOPE_MORE ? 0 : code;
    if (!progress->offset) *progress = (scan){.owed = e->values};
    code = scan_continue(progress, (const uint8_t *)in.ptr + e->length, in.len - e->length, limit);
    if (UNLIKELY(code)) return code == SCAN_MORE ? 0 : code;
    return (ptrdiff_t)(e->length + progress->offset);
}

/* A message that is too deep is whole, so the connection can go on after it. */
static __attribute__((noinline)) bool batch_refuse_depth(batch *b, const envelope *e,
                                                         ferry_str args, size_t depth) {
    if (!scan_deeper_than((const uint8_t *)args.ptr, args.len, depth)) return false;
    self_count(messages_too_big);
    batch_put_failure(b, e, FERRY_ETOOBIG, FERRY_STR("the message nests deeper than max_depth"));
    return true;
}

static const char *failure_cause(ptrdiff_t code) {
    return code == FERRY_ETOOBIG ? "the message is larger than max_message"
                                 : "the message is not MessagePack-RPC";
}

/* Returns the bytes used, and sets `failure` if the stream cannot go on after them. */
static size_t batch_fill(batch *b, ferry_str in, int *failure) {
    ferry_ctx *ctx = b->ctx;
    const limits *allowed = ctx->conn->endpoint->limits;
    scan *kept = ferry_state(ctx), progress = ferry_decode_seen(ctx) ? *kept : (scan){0};
    size_t used = 0, calls = 0;
    envelope e = {0};
    do {
        ferry_str rest = text_after(in, used);
        ptrdiff_t length = message_measure(rest, &e, &progress, allowed->max_message);
        if (UNLIKELY(length <= 0)) {
            *kept = progress;
            *failure = (int)length;
            if (length) batch_put_failure(b, &e, *failure, text_from(failure_cause(length)));
            break;
        }
        ferry_str args = {rest.ptr + e.length, progress.offset};
        bool deep = UNLIKELY(progress.containers > allowed->max_depth) &&
                    batch_refuse_depth(b, &e, args, allowed->max_depth);
        if (LIKELY(e.type != RPC_RESPONSE && !deep)) { /* nothing here awaits a response */
            batch_call(b, &e, args);
            calls++;
        }
        used += (size_t)length;
        progress.offset = 0;
    } while (used < in.len && b->whole < BATCH_BYTES && conn_takes_input(ctx->conn) &&
             !ctx->removed);
    counters_add(&self.seat->counters, COUNTER_calls, calls);
    return used;
}

static ptrdiff_t rpc_decode(ferry_ctx *ctx, ferry_str in) {
    batch b = {.ctx = ctx, .outer = open_batch};
    int failure = 0;
    open_batch = &b;
    size_t used = batch_fill(&b, in, &failure);
    open_batch = b.outer;
    ctx_write_buffer(ctx, &b.out.bytes);
    if (UNLIKELY(failure)) {
        ferry_fire_error(ctx, failure, failure_cause(failure));
        ferry_finish(ctx);
    }
    return (ptrdiff_t)used;
}

/* What a method writes itself must not overtake the replies to earlier calls. */
static int rpc_write(ferry_ctx *ctx, ferry_msg *msg) {
    batch *b = open_batch;
    if (b && b->ctx == ctx && b->whole) {
        ferry_write(ctx, (ferry_str){buffer_bytes(&b->out.bytes).ptr, b->whole});
        b->out.bytes.head += (uint32_t)b->whole;
        b->whole = 0;
    }
    return ferry_write_msg(ctx, msg);
}

int ferry_notify(ferry_ctx *ctx, const char *name, const ferry_out *args) {
    if (!ferry_is_open(ctx)) return FERRY_ECLOSED;
    ferry_out out = {0};
    int code = notification_put(&out, name, args);
    ferry_msg msg = {NULL, (void *)ferry_out_bytes(&out).ptr, ferry_out_bytes(&out).len};
    if (!code)
        code = ctx->handler->hooks.write == rpc_write ? rpc_write(ctx, &msg)
                                                      : ferry_write_msg(ctx, &msg);
    writer_free(&out);
    return code;
}

int ferry_method(ferry_module *m, const char *name, ferry_fn *fn, void *arg) {
    if (!fn) registry_fail(m, FERRY_EINVAL, "method \"%s\" has no function", name ? name : "");
    method *added = registry_add(m, &method_kind, name ? name : "", sizeof *added);
    if (added) *added = (method){added->entry, fn, arg};
    return registry_error();
}

static int method_offload(ferry_call *call) {
    return ferry_await(call, submit_task(call->arg, reader_rest(&call->args), 0)->id, NULL, NULL);
}

int ferry_blocking_method(ferry_module *m, const char *name, ferry_fn *fn, void *arg) {
    return ferry_method(m, name, method_offload, task_add(m, &blocking_kind, name, fn, arg));
}

int rpc_register(ferry_module *m) {
    FERRY_HANDLER(m, "rpc", .decode = rpc_decode, .write = rpc_write, .encode = notification_encode,
                  .state = {.size = sizeof(scan), .flags = FERRY_STATE_SCRATCH});
    return ferry_pipeline(m, "rpc", "rpc");
}
