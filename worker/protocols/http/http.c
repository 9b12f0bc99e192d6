/* The handler "http": cuts requests out of the stream, one at a time, so responses keep order. */
#include "worker/protocols/http/access.h"
#include "worker/protocols/http/serve.h"
#include "worker/protocols/http/stream.h"
#include "worker/protocols/protocols.h"

enum { TIMER_HEAD, TIMER_STOP };

/* How long a stopping worker waits for a request that may be on its way already. */
enum { STOP_GRACE_MS = 100 };

enum { MOST_STRAY_BYTES = 8 };

static int head_start_timer(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, TIMER_HEAD, ctx->conn->endpoint->limits->head_timeout, 0);
}

/* A body of a stated length waits in the host's input, and reaches the route with no copy. */
static ptrdiff_t body_collect_counted(exchange *x, ferry_str in) {
    size_t length = x->reader.left;
    if (length > exchange_limits(x)->max_message) { /* a reload may have lowered it */
        serve_refuse_body(x);
        return 0;
    }
    if (in.len < length) return 0;
    x->body = (ferry_str){in.ptr, length};
    x->reader.step = BODY_DONE;
    serve_route(x);
    return (ptrdiff_t)length;
}

static void body_collect(exchange *x, ferry_str piece) {
    size_t announced = x->reader.step == BODY_CHUNK_DATA ? x->reader.left : 0;
    if (buffer_length(&x->collected) + piece.len + announced > exchange_limits(x)->max_message) {
        serve_refuse_body(x);
    } else if (buffer_append(&x->collected, piece.ptr, piece.len)) {
        ferry_abort(x->ctx);
    } else if (x->reader.step == BODY_DONE) {
        x->body = buffer_bytes(&x->collected);
        serve_route(x);
    }
}

/* Returns how many of the bytes that were read must stay unused. */
static ptrdiff_t body_upload(exchange *x, ferry_str piece) {
    if (piece.len) ferry_fire_bytes(x->ctx, piece);
    if (serve_receiver_verdict(x) || x->reader.step != BODY_DONE) return 0;
    if (x->ctx->conn->pauses & PAUSE_MODULE) {
        x->input = INPUT_UPLOADED;
        return 1;
    }
    serve_route(x);
    return 0;
}

static ptrdiff_t body_decode(exchange *x, ferry_str in) {
    if (x->input == INPUT_COLLECT && x->reader.step == BODY_DATA)
        return body_collect_counted(x, in);
    ferry_ctx *ctx = x->ctx;
    ferry_str piece;
    refusal why;
    /* Bytes that waited for a guard count as seen, though no line in them has been sought. */
    size_t seen = x->reader.step == BODY_TRAILER ? ferry_decode_seen(ctx) : 0;
    ptrdiff_t used = body_read(&x->reader, in, seen, exchange_limits(x)->max_head, &piece, &why);
    if (used < 0) {
        serve_refuse(x, why);
        return 0;
    }
    if (x->input == INPUT_UPLOAD) return used - body_upload(x, piece);
    if (x->input == INPUT_COLLECT) {
        body_collect(x, piece);
    } else if (x->reader.step == BODY_DONE) {
        exchange_drop(ctx);
        if (self.finishing) conn_finish(ctx->conn);
    }
    return used;
}

static inline ptrdiff_t head_decode(exchange *x, ferry_str in, bool timed) {
    ferry_ctx *ctx = x->ctx;
    refusal why;
    head_result result = head_parse(&x->head, in, exchange_limits(x)->max_head, &why);
    if (UNLIKELY(result == HEAD_PARTIAL)) {
        x->head = (request_head){0};
        return timed ? 0 : head_start_timer(ctx);
    }
    if (UNLIKELY(timed)) ferry_timer_stop(ctx, TIMER_HEAD);
    if (UNLIKELY(result == HEAD_REFUSED)) {
        serve_refuse(x, why);
        return 0;
    }
    ptrdiff_t used = (ptrdiff_t)x->head.bytes.len;
    serve_begin(x);
    /* Going straight on to a body that is here already saves copying the head. */
    if (*exchange_slot(ctx) && x->input == INPUT_COLLECT && x->reader.step == BODY_DATA)
        used += body_collect_counted(x, text_after(in, (size_t)used));
    return used;
}

static ptrdiff_t exchange_decode(exchange *x, ferry_str in) {
    ferry_ctx *ctx = x->ctx;
    switch ((exchange_input)x->input) {
    case INPUT_HEAD:
        if (in.len < exchange_limits(x)->max_head && !head_may_be_whole(in, ferry_decode_seen(ctx)))
            return 0;
        return head_decode(x, in, true);
    case INPUT_HELD: /* pausing only now costs a client that does not pipeline no system call */
        conn_pause(ctx->conn, PAUSE_PROTOCOL);
        return 0;
    case INPUT_UPLOADED:
        if (!serve_receiver_verdict(x)) serve_route(x);
        return 1;
    default:
        return body_decode(x, in);
    }
}

/* Some clients end a body with a line break too many. A few are skipped once a request follows
 * them; for more this gives 0, and the parser refuses them. */
static ptrdiff_t stray_breaks(ferry_str in) {
    size_t count = 0;
    while (count < in.len && (in.ptr[count] == '\r' || in.ptr[count] == '\n')) count++;
    return count <= MOST_STRAY_BYTES ? (ptrdiff_t)count : 0;
}

static ptrdiff_t http_decode(ferry_ctx *ctx, ferry_str in) {
    exchange **slot = exchange_slot(ctx);
    ptrdiff_t used;
    if (UNLIKELY(*slot)) {
        used = exchange_decode(*slot, in);
    } else if (UNLIKELY(*in.ptr <= '\r') && (used = stray_breaks(in))) {
        return used < (ptrdiff_t)in.len ? used : 0;
    } else {
        *slot = exchange_new();
        (*slot)->ctx = ctx;
        used = head_decode(*slot, in, false);
    }
    if (UNLIKELY(*slot) && !exchange_keep(*slot)) ferry_abort(ctx);
    return used;
}

static int http_open(ferry_ctx *ctx) {
    serve_set_idle_timeout(ctx);
    return 0;
}

static int http_timer(ferry_ctx *ctx, uint32_t tag) {
    exchange *x = *exchange_slot(ctx);
    if (tag == TIMER_STOP) {
        if (x && x->input != INPUT_DISCARD)
            x->closes = true;
        else
            conn_finish(ctx->conn);
    } else if (ctx->conn->pauses) {
        return head_start_timer(ctx); /* it is the server that is not reading */
    } else if (x && x->input == INPUT_HEAD) {
        serve_refuse(x, (refusal){408, "the head did not arrive within head_timeout"});
    }
    return 0;
}

static int http_stop(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, TIMER_STOP, STOP_GRACE_MS, 0);
}

/* A client that half-closes still gets the answer to a whole request. */
static int http_eof(ferry_ctx *ctx) {
    exchange *x = *exchange_slot(ctx);
    if (x && x->input == INPUT_HELD && (x->reader.step == BODY_DONE || exchange_is_streaming(x)))
        x->closes = true;
    else if (x && !x->calling && x->output == OUTPUT_NONE)
        serve_refuse(x, (refusal){400, "the request is incomplete"});
    else
        conn_finish(ctx->conn);
    return 0;
}

static int http_moved(ferry_ctx *ctx) {
    exchange *x = *exchange_slot(ctx);
    if (x && x->unguarded && x->output == OUTPUT_NONE)
        serve_refuse(x, (refusal){503, "the guards changed while the body was on its way"});
    else if (!x || !x->guest.len)
        serve_set_idle_timeout(ctx);
    else if (!serve_find_guest(x))
        ferry_abort(ctx); /* the new code has dropped the handler that was serving the request */
    return 0;
}

static void http_close(ferry_ctx *ctx) {
    exchange *x = *exchange_slot(ctx);
    if (!x || x->calling || ctx->removed) return;
    if (exchange_is_streaming(x)) {
        if (x->output == OUTPUT_UNTIL_CLOSE) ferry_abort(ctx); /* a close would look like its end */
        if (exchange_limits(x)->access_log) access_log(x);
    } else if (x->output == OUTPUT_NONE && ferry_is_open(ctx) && !serve_receiver_verdict(x)) {
        serve_refuse(x, (refusal){408, "the request did not arrive in time"});
    }
    exchange_drop(ctx); /* max_worker_buffers counts on getting its memory back now */
}

int http_register(ferry_module *m) {
    router_reset();
    FERRY_HANDLER(m, "http", .state = exchange_state, .open = http_open, .decode = http_decode,
                  .write = stream_write, .timer = http_timer, .eof = http_eof, .stop = http_stop,
                  .moved = http_moved, .close = http_close);
    handler_count_buffers("http", exchange_buffered);
    events_register(m);
    return ferry_pipeline(m, "http", "http");
}
