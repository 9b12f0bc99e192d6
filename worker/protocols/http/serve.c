/* Leads a request through its guards and its route, and ends the exchange. */
#include "worker/protocols/http/serve.h"

#include "shared/log/log.h"
#include "worker/bus/presence.h"
#include "worker/protocols/http/access.h"
#include "worker/protocols/http/response.h"

enum { KEEP_ALIVE_MS = 75000 };

static exchange *opening; /* whose new handler is running its `open` */

void serve_set_idle_timeout(ferry_ctx *http) {
    uint64_t configured = http->conn->endpoint->limits->idle_timeout;
    ferry_set_idle_timeout(http, configured ? (uint32_t)configured : KEEP_ALIVE_MS);
}

ferry_ctx *serve_add_handler(exchange *x, ferry_ctx *after, const char *name) {
    exchange *outer = opening;
    opening = x;
    ferry_ctx *added = ferry_add_after(after, name);
    opening = outer;
    if (!added) ferry_abort(after);
    return added;
}

ferry_ctx *serve_add_guest(exchange *x, const handler *h) {
    if (!x->guest.len) x->guest = text_from(h->entry.name);
    return serve_add_handler(x, x->ctx, h->entry.name);
}

ferry_ctx *serve_find_guest(const exchange *x) {
    ferry_ctx *found = NULL;
    for (ferry_ctx *at = x->ctx->next; at; at = at->next) {
        bool named = text_equal(x->guest, text_from(at->handler->entry.name)) ||
                     text_equal(x->guest, text_from(at->handler->hooks.was));
        if (named && at->added) found = at;
    }
    return found;
}

/* Innermost first, so that bytes left in a decoder reach none of them. */
static void serve_remove_guests(exchange *x) {
    for (ferry_ctx *at = serve_find_guest(x); at && at != x->ctx; at = at->prev) ferry_remove(at);
    x->guest.len = 0;
    /* A handle is the connection's, and a late write to it must not reach a later response. */
    if (presence_handle(x->ctx->conn)) x->closes = true;
    ferry_resume(x->ctx);
    serve_set_idle_timeout(x->ctx);
}

bool serve_may_hand_over(exchange *x) {
    if (!x || x->output != OUTPUT_NONE || x->fault) return false;
    if (x->ctx && x->calling) return conn_is_live(x->ctx->conn);
    x->fault = "only a guard or a route on an I/O loop can start a stream or a WebSocket";
    return false;
}

ferry_call *ferry_http_request(ferry_ctx *ctx) {
    static ferry_call view;
    exchange *x = ctx && opening && opening->ctx->conn == ctx->conn ? opening : exchange_find(ctx);
    if (!x || x->input == INPUT_HEAD) return NULL;
    view = (ferry_call){.args = reader_over(FERRY_STR("")),
                        .reply = &x->reply,
                        .ctx = x->ctx,
                        .protocol = &serve_calls,
                        .detail = x,
                        .suspended = true}; /* so that it cannot be awaited */
    return &view;
}

void serve_end(exchange *x) {
    ferry_ctx *ctx = x->ctx;
    if (UNLIKELY(exchange_limits(x)->access_log)) access_log(x);
    if (UNLIKELY(x->guest.len)) serve_remove_guests(x);
    if (UNLIKELY(ctx->conn->pauses)) conn_resume(ctx->conn, PAUSE_PROTOCOL);
    if (UNLIKELY(x->closes)) {
        ferry_close(ctx);
    } else if (UNLIKELY(x->reader.step != BODY_DONE)) {
        x->input = INPUT_DISCARD;
        return;
    }
    exchange_drop(ctx);
}

void serve_refuse(exchange *x, refusal why) {
    if (why.status == 413 || why.status == 414 || why.status == 431) self_count(messages_too_big);
    if (why.status == 400) self_count(messages_malformed);
    if (why.status == 408) self_count(http_timeouts);
    x->closes = true;
    response_send_error(x, why.status, text_from(why.cause));
    serve_end(x);
}

void serve_refuse_body(exchange *x) {
    serve_refuse(x, (refusal){413, "the body is larger than max_message"});
}

/* The cause goes to the client only if the fault is the client's, and otherwise to the log. */
static void serve_fail(exchange *x, int code, ferry_str cause) {
    self_count(calls_failed);
    if (x->called) meter_fail(x->called->entry.id);
    if (code != FERRY_EARGS || x->output != OUTPUT_NONE)
        log_limited(FERRY_WARN, "%s failed: %s: %.*s", x->called ? x->called->entry.label : "http",
                    ferry_error_name(code), TEXT_ARGS(cause));
    if (x->output == OUTPUT_NONE) {
        int status = code == FERRY_EARGS      ? 400
                     : code == FERRY_EBUSY    ? 503
                     : code == FERRY_ETIMEOUT ? 504
                                              : 500;
        response_send_error(x, status, status == 400 ? cause : text_from(ferry_error_name(code)));
        return;
    }
    /* The head is out, so only the way the connection ends can tell. */
    if (x->output == OUTPUT_UNTIL_CLOSE) ferry_abort(x->ctx);
    x->ctx->conn->failed = true;
    x->closes = true;
    x->output = OUTPUT_DONE;
}

static void serve_advance(exchange *x);

static inline void serve_conclude(exchange *x, int code, ferry_str outcome) {
    x->calling = false;
    if (UNLIKELY(x->fault)) {
        serve_fail(x, FERRY_EINVAL, text_from(x->fault));
    } else if (UNLIKELY(code)) {
        serve_fail(x, code, outcome);
    } else if (UNLIKELY(exchange_is_streaming(x))) {
        x->body.len = 0;
        buffer_free(&x->collected);
        return;
    } else if (LIKELY(x->output == OUTPUT_NONE)) {
        if (UNLIKELY(x->guarding) && !x->status) {
            if (x->passed) {
                serve_advance(x);
                return;
            }
            x->status = 403;
        }
        response_send(x, outcome);
    }
    serve_end(x);
}

static void serve_finish(ferry_call *call, int code, ferry_str outcome) {
    exchange *x = call->detail;
    scope outer = scope_switch((scope){x->ctx->conn, call->activity});
    if (x->guarding && !call->reply && !code)
        outcome.len = 0; /* a task's verdict is no page */
    else if (!code)
        outcome = response_body_of(x, call, outcome);
    serve_conclude(x, code, outcome);
    scope_switch(outer);
}

const call_protocol serve_calls = {.finish = serve_finish, .plain_replies = true};

static void serve_call(exchange *x, const route *r) {
    ferry_call call = {.args = reader_over(FERRY_STR("")),
                       .reply = &x->reply,
                       .ctx = x->ctx,
                       .arg = r->arg,
                       .protocol = &serve_calls,
                       .detail = x,
                       .activity = r->entry.id};
    x->called = r;
    x->calling = true;
    x->input = INPUT_HELD;
    int code = call_start(&call, &r->entry, r->fn);
    if (UNLIKELY(call.suspended)) {
        writer_free(&x->reply);
        return;
    }
    if (UNLIKELY(x->reply.values && !x->reply.plain && !x->passed)) response_type_values(x);
    serve_conclude(x, code,
                   UNLIKELY(code) ? call_cause(&call, code) : buffer_bytes(&x->reply.bytes));
}

int ferry_http_pass(ferry_call *call) {
    exchange *x = exchange_of(call);
    if (!x || !x->guarding) return FERRY_EINVAL;
    x->passed = true;
    return 0;
}

static void serve_unrouted(exchange *x) {
    buffer methods = {0};
    router_list_methods(&x->head, &methods);
    bool options = text_equal(x->head.method, FERRY_STR("OPTIONS"));
    bool known = buffer_length(&methods) || *x->head.path.ptr == '*';
    if (buffer_length(&methods)) response_add_field(x, FERRY_STR("Allow"), buffer_bytes(&methods));
    buffer_free(&methods);
    x->status = !known ? 404 : options ? 204 : 405;
    response_send(x, known ? FERRY_STR("method not allowed\n") : FERRY_STR("not found\n"));
    serve_end(x);
}

void serve_route(exchange *x) {
    if (UNLIKELY(!x->route))
        serve_unrouted(x);
    else if (UNLIKELY(!x->route->receiver != !x->guest.len))
        serve_refuse(x, (refusal){503, "the route changed while the body was on its way"});
    else
        serve_call(x, x->route);
    self_count(calls);
}

bool serve_receiver_verdict(exchange *x) {
    if (!x->ctx->conn->failed && !x->status && !x->fault) return false;
    x->closes |= x->ctx->conn->failed;
    if (x->ctx->conn->failed)
        serve_conclude(x, FERRY_EFAILED, FERRY_STR("its handler has failed"));
    else
        serve_conclude(x, 0, buffer_bytes(&x->reply.bytes));
    return true;
}

/* The guards have passed, and there is a body or a handler for one. */
static void serve_invite_body(exchange *x) {
    const handler *receiver = x->route->receiver;
    x->called = x->route;
    x->input = receiver ? INPUT_UPLOAD : INPUT_COLLECT;
    if (!receiver && x->head.content_length > exchange_limits(x)->max_message) {
        serve_refuse_body(x);
        return;
    }
    if (receiver && (!serve_add_guest(x, receiver) || serve_receiver_verdict(x))) return;
    if (x->reader.step == BODY_DONE) {
        serve_route(x);
        return;
    }
    if (x->head.expects_continue) ferry_write(x->ctx, FERRY_STR("HTTP/1.1 100 Continue\r\n\r\n"));
    x->head.expects_continue = false;
    conn_resume(x->ctx->conn, PAUSE_PROTOCOL);
}

static void serve_advance(exchange *x) {
    const route *guard = router_next_guard(&x->head, x->called);
    if (UNLIKELY(x->passed)) {
        x->guards += x->called->digest;
        writer_free(&x->reply);
    }
    x->guarding = guard;
    x->passed = false;
    if (guard)
        serve_call(x, guard);
    else if (x->route && (x->reader.step != BODY_DONE || x->route->receiver))
        serve_invite_body(x);
    else
        serve_route(x);
}

void serve_begin(exchange *x) {
    x->reader = body_reader_for(&x->head);
    x->route = router_find(&x->head);
    serve_advance(x);
}
