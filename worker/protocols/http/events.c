/* Server-Sent Events: a streamed response that carries the messages of topics. */
#include "shared/log/log.h"
#include "worker/protocols/http/field.h"
#include "worker/protocols/http/response.h"
#include "worker/protocols/http/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define EVENTS "http-events"

enum { HEARTBEAT_MS = 15000 };

/* Every kind of line break starts a new field, so the text can forge none. */
static void event_put_data(ferry_out *wire, ferry_str text) {
    for (bool more = true; more;) {
        size_t length = 0;
        while (length < text.len && text.ptr[length] != '\r' && text.ptr[length] != '\n') length++;
        ferry_append(wire, FERRY_STR("data: "));
        ferry_append(wire, (ferry_str){text.ptr, length});
        ferry_append(wire, FERRY_STR("\n"));
        more = length < text.len;
        bool pair = length + 1 < text.len && memcmp(text.ptr + length, "\r\n", 2) == 0;
        text = text_after(text, length + more + pair);
    }
}

/* A string, or an integer in digits. */
static ferry_str event_take_text(ferry_in *values, char digits[static 24]) {
    if (ferry_peek(values) != FERRY_INT) return ferry_get_str(values);
    snprintf(digits, 24, "%" PRId64, ferry_get_i64(values));
    return text_from(digits);
}

static int event_put(ferry_out *wire, ferry_in *values) {
    const ferry_str labels[] = {FERRY_STR("event: "), FERRY_STR("id: ")};
    char digits[24];
    event_put_data(wire, event_take_text(values, digits));
    for (size_t i = 0; i < COUNT_OF(labels) && reader_more(values); i++) {
        ferry_str text = event_take_text(values, digits);
        if (!field_is_value(text)) return FERRY_EARGS;
        if (!text.len) continue;
        ferry_append(wire, labels[i]);
        ferry_append(wire, text);
        ferry_append(wire, FERRY_STR("\n"));
    }
    ferry_append(wire, FERRY_STR("\n"));
    return ferry_end(values);
}

/* A message that makes no event is its sender's fault, and must not close the subscribers. */
static int events_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    if (!event_put(wire, values) || wire->error) return wire->error;
    log_limited(FERRY_WARN,
                "a message on the topic \"%.*s\" makes no Server-Sent Event: it must be the data, "
                "and optionally a name and an id of one line, each a string or an integer",
                TEXT_ARGS(topic));
    writer_free(wire);
    return 0;
}

/* A comment now and then keeps the idle limit and proxies from ending a quiet stream. */
static int events_start_heartbeat(ferry_ctx *ctx) {
    uint64_t period = MAX(MIN(HEARTBEAT_MS, ctx->conn->idle_timeout / 2), 1);
    return ferry_timer_start(ctx, 0, period, period);
}

static int events_beat(ferry_ctx *ctx, uint32_t tag) {
    return ferry_write(ctx, FERRY_STR(":\n\n"));
}

static int events_end(ferry_ctx *ctx) {
    ferry_http_end(ctx);
    ferry_close(ctx);
    return 0;
}

ferry_ctx *ferry_http_events(ferry_call *call, ferry_str topic) {
    exchange *x = exchange_of(call);
    if (!x) return NULL;
    ferry_ctx *ctx = ferry_find(x->ctx, EVENTS);
    if (!ctx) {
        ferry_http_set_header(call, "Content-Type", FERRY_STR("text/event-stream"));
        ferry_http_set_header(call, "Cache-Control", FERRY_STR("no-store"));
        ctx = ferry_http_stream(call, EVENTS, -1);
    }
    if (!ctx || !ferry_subscribe(ctx, topic)) return ctx;
    x->fault = "ferry_http_events cannot subscribe to the topic";
    return NULL;
}

int events_register(ferry_module *m) {
    return FERRY_HANDLER(m, EVENTS, .open = events_start_heartbeat, .timer = events_beat,
                         .encode = events_encode, .eof = events_end, .stop = events_end);
}
