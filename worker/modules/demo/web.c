/* The demo's HTTP routes and WebSockets. */
#include "web.h"

#include <string.h>

enum { LONGEST_TOPIC = 120 };

typedef struct topic {
    size_t length;
    char name[LONGEST_TOPIC];
} topic;

static int plaintext(ferry_call *call) {
    return ferry_http_respond(call, 200, "text/plain", FERRY_STR("Hello, World!"));
}

static int echo_body(ferry_call *call) {
    return ferry_http_respond(call, 200, "application/octet-stream", ferry_http_body(call));
}

static int echo_message(ferry_ctx *ctx, ferry_msg *msg) {
    return ferry_write_msg(ctx, msg);
}

static int topic_set(topic *t, ferry_str name) {
    if (name.len > sizeof t->name) return FERRY_ETOOBIG;
    memcpy(t->name, name.ptr, t->length = name.len);
    return 0;
}

static int topic_join(ferry_call *call) {
    ferry_str name = ferry_http_param(call, "name");
    if (name.len > LONGEST_TOPIC) return ferry_fail(call, FERRY_EARGS, "the name is too long");
    ferry_ctx *ctx = ferry_websocket_accept(call, "demo-topic");
    if (!ctx) return 0;
    topic_set(ferry_state(ctx), name);
    return ferry_websocket_subscribe(ctx, name);
}

static int topic_publish(ferry_ctx *ctx, ferry_msg *msg) {
    const topic *t = ferry_state(ctx);
    ferry_out *value = ferry_pack();
    if (ferry_websocket_kind(ctx) == FERRY_STRING)
        ferry_put_str(value, ferry_msg_bytes(msg));
    else
        ferry_put_bin(value, ferry_msg_bytes(msg));
    return ferry_publish((ferry_str){t->name, t->length}, value);
}

static int topic_save(const void *state, ferry_out *out, uint32_t version) {
    const topic *t = state;
    return ferry_put_str(out, (ferry_str){t->name, t->length});
}

static int topic_restore(void *state, ferry_in *in, uint32_t version) {
    int code = topic_set(state, ferry_get_str(in));
    return code ? code : ferry_end(in);
}

static int topic_events(ferry_call *call) {
    ferry_http_events(call, ferry_http_param(call, "name"));
    return 0;
}

int web_register(ferry_module *m) {
    ferry_route(m, "GET /plaintext", plaintext, NULL);
    ferry_route(m, "/", echo_body, NULL);
    ferry_route(m, "GET /events/{name}", topic_events, NULL);

    FERRY_HANDLER(
        m, "demo-topic", .read = topic_publish,
        .state = {
            .size = sizeof(topic), .version = 1, .save = topic_save, .restore = topic_restore});
    ferry_route(m, "GET /ws/topic/{name}", topic_join, NULL);

    FERRY_HANDLER(m, "demo-echo", .read = echo_message);
    return ferry_websocket_route(m, "GET /ws/echo", "demo-echo");
}
