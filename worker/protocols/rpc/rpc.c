/* MessagePack-RPC: cuts messages out of the stream, runs their methods, and answers. */
#include "shared/codec/scan.h"
#include "shared/log/log.h"
#include "worker/pipeline/outlet.h"
#include "worker/protocols/protocols.h"
#include "worker/protocols/rpc/envelope.h"
#include "worker/protocols/rpc/reply.h"
#include "worker/protocols/rpc/request.h"
#include "worker/task/call.h"
#include "worker/task/task.h"

#include <stdio.h>
#include <sys/param.h>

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
    size_t whole;    /* bytes of finished replies; a running method's reply follows them */
    ferry_call call; /* set up anew only when the method changes */
    ferry_fn *fn;
    meter *meter;
    ferry_str name, id;
    size_t calls;
    struct batch *outer;
} batch;

static registry_kind method_kind = {.noun = "method", .metered = true};
static registry_kind blocking_kind = {.noun = "blocking method", .runnable = true};
static batch *open_batch;

static void failure_note(const ferry_call *call, ferry_str id, int code, ferry_str cause) {
    self_count(calls_failed);
    meter_fail(call->activity);
    if (!id.len)
        log_limited(FERRY_WARN, "a notification failed in %s: %s: %.*s",
                    registry_label(call->activity), ferry_error_name(code), TEXT_ARGS(cause));
}

/* A suspended call keeps its id: the first byte and the length in `detail`, the rest in `token`. */
static void rpc_suspend(ferry_call *call, ferry_future awaited) {
    if (!open_batch || call != &open_batch->call) return;
    ferry_str id = open_batch->id;
    uintptr_t front = id.len ? id.len << 8 | (uint8_t)id.ptr[0] : 0;
    call->detail = (void *)front; /* NOLINT(performance-no-int-to-ptr) */
    uint64_t rest = 0;
    for (size_t i = id.len; i > 1; i--) rest = rest << 8 | (uint8_t)id.ptr[i - 1];
    call->token = htole64(rest);
}

static void rpc_finish(ferry_call *call, int code, ferry_str outcome) {
    char packed[REPLY_LONGEST_ID] = {(char)(uintptr_t)call->detail};
    memcpy(packed + 1, &call->token, sizeof call->token);
    ferry_str id = {packed, (uintptr_t)call->detail >> 8};
    if (UNLIKELY(code)) failure_note(call, id, code, outcome);
    if (!id.len) return;
    outlet o;
    if (UNLIKELY(code)) {
        ferry_out out = {0};
        reply_put_failure(&out, id, code, outcome);
        if (out.error) ferry_abort(call->ctx);
        ctx_write_buffer(call->ctx, &out.bytes);
    } else if (outlet_open(&o, call->ctx, REPLY_LONGEST_FRONT + outcome.len + 1)) {
        o.at = reply_put_front(o.at, id);
        outlet_put(&o, outcome.len ? outcome : FERRY_STR("\xc0"));
        outlet_close(&o);
    }
}

static const call_protocol rpc_calls = {.finish = rpc_finish, .suspend = rpc_suspend};

static void batch_put_failure(batch *b, int code, ferry_str cause) {
    buffer_truncate(&b->out.bytes, b->whole);
    if (!b->id.len) return;
    reply_put_failure(&b->out, b->id, code, cause);
    if (b->out.error) ferry_abort(b->ctx);
    b->whole = buffer_length(&b->out.bytes);
}

/* An unknown notification is dropped: some clients introduce themselves with one. */
static __attribute__((noinline)) bool batch_choose_method(batch *b, ferry_str name) {
    const method *found = registry_find(&method_kind, name);
    if (LIKELY(found)) {
        b->name = name;
        b->fn = found->fn;
        b->meter = found->entry.meter;
        b->call.arg = found->arg;
        b->call.activity = found->entry.id;
        scope_switch((scope){b->ctx->conn, found->entry.id});
        return true;
    }
    char cause[256];
    snprintf(cause, sizeof cause, "no method is named \"%.*s\"", TEXT_ARGS(name));
    if (b->id.len) self_count(calls_failed);
    batch_put_failure(b, FERRY_EUNKNOWN, text_from(cause));
    return false;
}

/* For every end of a call but one whole value in reply to a request. */
static __attribute__((noinline)) void batch_conclude(batch *b, int code) {
    code = call_verdict(&b->call, code);
    if (!b->call.suspended && !code && !b->out.values) code = ferry_put_nil(&b->out);
    if (!b->call.suspended && code) {
        ferry_str cause = call_cause(&b->call, code);
        failure_note(&b->call, b->id, code, cause);
        batch_put_failure(b, code, cause);
    } else if (b->call.suspended || !b->id.len) {
        buffer_truncate(&b->out.bytes, b->whole);
    }
    b->whole = buffer_length(&b->out.bytes);
}

/* A method's first call gives it a meter of its own. */
static __attribute__((noinline)) int batch_time(batch *b) {
    int code = call_time(&b->call, b->fn);
    b->meter = registry_entry(b->call.activity)->meter;
    return code;
}

static inline __attribute__((always_inline)) void batch_call(batch *b, ferry_str name,
                                                             ferry_str args) {
    b->calls++;
    if (UNLIKELY(!text_equal(name, b->name)) && !batch_choose_method(b, name)) return;
    b->call.args = (ferry_in){(const uint8_t *)args.ptr, (const uint8_t *)args.ptr + args.len, 0};
    b->call.suspended = b->call.explained = false;
    reply_begin(&b->out, b->id);
    int code = UNLIKELY(meter_count(b->meter)) ? batch_time(b) : b->fn(&b->call);
    bool usual = !(code | b->out.error | b->out.plain | b->call.suspended) && !b->out.owed &&
                 b->out.values == 1;
    if (LIKELY(usual && b->id.len))
        b->whole = buffer_length(&b->out.bytes);
    else
        batch_conclude(b, code);
}

/* A message that is too deep is whole, so the connection can go on after it. */
static __attribute__((noinline)) void batch_refuse_depth(batch *b) {
    self_count(messages_too_big);
    batch_put_failure(b, FERRY_ETOOBIG, FERRY_STR("the message nests deeper than max_depth"));
}

static const char *failure_cause(ptrdiff_t code) {
    return code == FERRY_ETOOBIG ? "the message is larger than max_message"
                                 : "the message is not MessagePack-RPC";
}

/* Returns the length of the message that it has dealt with, 0 if that is not whole, or a failure.
 */
static __attribute__((noinline)) ptrdiff_t batch_take_any(batch *b, ferry_str in) {
    envelope e;
    ferry_str packed;
    int code = envelope_take(in, b->ctx->conn->endpoint->limits, ferry_state(b->ctx), &e, &packed);
    b->id = e.id;
    if (code < 0 || code == ENVELOPE_MORE) return MIN(code, 0);
    if (code == ENVELOPE_TOO_DEEP)
        batch_refuse_depth(b);
    else if (e.type != RPC_RESPONSE) /* nothing awaits a response */
        batch_call(b, e.method, packed);
    return (ptrdiff_t)(e.length + packed.len);
}

/* Returns the bytes used, and sets `failure` if the stream cannot go on after them. */
static inline size_t batch_fill(batch *b, ferry_str in, int *failure) {
    const ferry_ctx *ctx = b->ctx;
    size_t largest = ctx->conn->endpoint->limits->max_message;
    scan *progress = ferry_state(b->ctx);
    if (!ctx->seen) progress->offset = 0;
    ferry_str rest = in;
    do {
        envelope e;
        size_t length;
        if (LIKELY(envelope_read_short(rest, &e) &&
                   (length = scan_plain((const uint8_t *)rest.ptr + e.length, rest.len - e.length,
                                        e.values)) <= MIN(rest.len - e.length, largest))) {
            progress->offset = 0;
            b->id = e.id;
            batch_call(b, e.method, (ferry_str){rest.ptr + e.length, length});
            length += e.length;
        } else {
            ptrdiff_t taken = batch_take_any(b, rest);
            *failure = (int)MIN(taken, 0);
            if (taken <= 0) break;
            length = (size_t)taken;
        }
        rest = text_after(rest, length);
    } while (rest.len && b->whole < BATCH_BYTES && conn_takes_input(ctx->conn) && !ctx->removed);
    return in.len - rest.len;
}

static ptrdiff_t rpc_decode(ferry_ctx *ctx, ferry_str in) {
    batch b = {.ctx = ctx, .name.len = SIZE_MAX, .outer = open_batch};
    b.call = (ferry_call){.reply = &b.out, .ctx = ctx, .protocol = &rpc_calls};
    scope own = scope_now();
    int failure = 0;
    open_batch = &b;
    size_t used = batch_fill(&b, in, &failure);
    open_batch = b.outer;
    scope_switch(own);
    counters_add(&self.seat->counters, COUNTER_calls, b.calls);
    if (UNLIKELY(failure)) batch_put_failure(&b, failure, text_from(failure_cause(failure)));
    ctx_write_buffer(ctx, &b.out.bytes);
    if (UNLIKELY(failure)) {
        ferry_fire_error(ctx, failure, failure_cause(failure));
        ferry_finish(ctx);
    }
    return (ptrdiff_t)used;
}

/* What a method writes itself must not overtake the replies to earlier calls. */
static void batch_give_way(ferry_ctx *ctx) {
    batch *b = open_batch;
    if (!b || b->ctx != ctx || !b->whole) return;
    ferry_write(ctx, (ferry_str){buffer_bytes(&b->out.bytes).ptr, b->whole});
    b->out.bytes.head += (uint32_t)b->whole;
    b->whole = 0;
}

static int rpc_write(ferry_ctx *ctx, ferry_msg *msg) {
    batch_give_way(ctx);
    return ferry_write_msg(ctx, msg);
}

/* It is packed first, since a `write` hook may reuse the ferry_pack that holds its arguments. */
static int notify_through_handlers(ferry_ctx *ctx, const rpc_request *notification) {
    buffer bytes = {0};
    if (request_append(&bytes, notification)) return FERRY_ENOMEM;
    batch_give_way(ctx);
    return ctx_write_buffer(ctx, &bytes);
}

int ferry_notify(ferry_ctx *ctx, const char *name, const ferry_out *args) {
    if (!ferry_is_open(ctx)) return FERRY_ECLOSED;
    int fault = writer_check(args, UINT32_MAX);
    if (fault) return fault;
    rpc_request notification = request_of(RPC_NO_ID, name, args);
    if (UNLIKELY(ctx->prev)) return notify_through_handlers(ctx, &notification);
    batch_give_way(ctx);
    return request_send(ctx, &notification);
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
    FERRY_HANDLER(m, "rpc", .decode = rpc_decode, .write = rpc_write, .encode = request_encode,
                  .state = {.size = sizeof(scan), .flags = FERRY_STATE_SCRATCH});
    return ferry_pipeline(m, "rpc", "rpc");
}
