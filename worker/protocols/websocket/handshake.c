/* Turns an HTTP request into a WebSocket, or refuses to. */
#include "worker/protocols/http/field.h"
#include "worker/protocols/http/response.h"
#include "worker/protocols/http/serve.h"

#include <nettle/base64.h>
#include <nettle/sha1.h>

#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum { KEY_BYTES = 16 };

/* The value of a header that is there exactly once, or a NULL pointer. */
static ferry_str handshake_field(const exchange *x, ferry_str name) {
    ferry_str lines = x->head.fields, value = field_find(&lines, name);
    return field_find(&lines, name).ptr ? (ferry_str){0} : value;
}

static bool key_is_sound(ferry_str key) {
    uint8_t bytes[BASE64_DECODE_LENGTH(BASE64_ENCODE_RAW_LENGTH(KEY_BYTES))];
    size_t length;
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    return key.len == BASE64_ENCODE_RAW_LENGTH(KEY_BYTES) &&
           base64_decode_update(&decoder, &length, bytes, key.len, key.ptr) &&
           base64_decode_final(&decoder) && length == KEY_BYTES;
}

static void key_answer(exchange *x, ferry_str key) {
    uint8_t digest[SHA1_DIGEST_SIZE];
    char text[BASE64_ENCODE_RAW_LENGTH(SHA1_DIGEST_SIZE)];
    struct sha1_ctx hash;
    sha1_init(&hash);
    sha1_update(&hash, key.len, (const uint8_t *)key.ptr);
    sha1_update(&hash, strlen(KEY_SUFFIX), (const uint8_t *)KEY_SUFFIX);
    sha1_digest(&hash, sizeof digest, digest);
    base64_encode_raw(text, sizeof digest, digest);
    response_add_field(x, FERRY_STR("Sec-WebSocket-Accept"), (ferry_str){text, sizeof text});
}

/* Only browsers send an origin. One with https passes on a plain listener too, because a proxy may
 * have ended TLS. */
static bool origin_is_allowed(const exchange *x) {
    ferry_str lines = x->head.fields, origin = field_find(&lines, FERRY_STR("Origin"));
    if (!origin.ptr || x->origin_allowed) return true;
    ferry_str scheme = field_cut(&origin, '/'), between = field_cut(&origin, '/');
    if (between.len || !origin.len || !field_equal(origin, x->head.host)) return false;
    return field_equal(scheme, FERRY_STR("https:")) ||
           (field_equal(scheme, FERRY_STR("http:")) && !ferry_tls_info(x->ctx, "version"));
}

static refusal handshake_check(const exchange *x, ferry_str key) {
    const request_head *h = &x->head;
    if (h->old ||
        !field_lists(h->fields, FERRY_STR("Upgrade"), FERRY_STR("websocket"), field_equal) ||
        !field_lists(h->fields, FERRY_STR("Connection"), FERRY_STR("upgrade"), field_equal))
        return (refusal){426, "this is a WebSocket\n"};
    if (!text_equal(handshake_field(x, FERRY_STR("Sec-WebSocket-Version")), FERRY_STR("13")))
        return (refusal){426, "the only WebSocket version is 13\n"};
    if (!text_equal(h->method, FERRY_STR("GET")) || h->chunked || h->content_length)
        return (refusal){400, "a WebSocket starts with a GET that has no body\n"};
    if (!key_is_sound(key)) return (refusal){400, "Sec-WebSocket-Key is missing or malformed\n"};
    if (!origin_is_allowed(x)) return (refusal){403, "the origin is not allowed\n"};
    if (self.finishing || x->closes) return (refusal){503, "the connection is closing\n"};
    return (refusal){0};
}

static void handshake_offer_upgrade(exchange *x) {
    response_add_field(x, FERRY_STR("Upgrade"), FERRY_STR("websocket"));
    response_add_field(x, FERRY_STR("Connection"), FERRY_STR("Upgrade"));
}

static void handshake_refuse(exchange *x, refusal why) {
    if (why.status == 426) {
        handshake_offer_upgrade(x);
        response_add_field(x, FERRY_STR("Sec-WebSocket-Version"), FERRY_STR("13"));
    }
    x->status = (uint16_t)why.status;
    response_send(x, text_from(why.cause));
}

ferry_ctx *ferry_websocket_accept(ferry_call *call, const char *handler_name) {
    exchange *x = exchange_of(call);
    if (!serve_may_hand_over(x)) return NULL;
    if (!handler_find(handler_name)) {
        x->fault = "ferry_websocket_accept names an unknown handler";
        return NULL;
    }
    ferry_str key = handshake_field(x, FERRY_STR("Sec-WebSocket-Key"));
    refusal why = handshake_check(x, key);
    if (why.status) {
        handshake_refuse(x, why);
        return NULL;
    }
    x->status = 101;
    handshake_offer_upgrade(x);
    key_answer(x, key);
    response_send_head(x, OUTPUT_DONE, 0);

    /* Frames wait until the route has returned, and its handler is ready for them. */
    if (!x->ctx->decoding) conn_pause(x->ctx->conn, PAUSE_PROTOCOL);
    ferry_ctx *websocket = ferry_replace(x->ctx, "websocket");
    if (!websocket) {
        ferry_abort(x->ctx);
        return NULL;
    }
    return serve_add_handler(x, websocket, handler_name);
}

bool ferry_websocket_protocol(ferry_call *call, const char *protocol) {
    exchange *x = exchange_of(call);
    ferry_str name = FERRY_STR("Sec-WebSocket-Protocol"), chosen = ferry_cstr(protocol);
    ferry_str own = x ? buffer_bytes(&x->fields) : FERRY_STR("");
    return x && field_is_token(chosen) && !field_find(&own, name).ptr &&
           field_lists(x->head.fields, name, chosen, ferry_str_equal) &&
           !response_add_field(x, name, chosen);
}

void ferry_websocket_allow_origin(ferry_call *call, const char *origin) {
    exchange *x = exchange_of(call);
    ferry_str allowed = ferry_cstr(origin);
    if (x && allowed.len)
        x->origin_allowed |= text_equal(allowed, FERRY_STR("*")) ||
                             field_equal(allowed, ferry_http_header(call, "Origin"));
}

static int handshake_route(ferry_call *call) {
    ferry_websocket_accept(call, ferry_call_arg(call));
    return 0;
}

int ferry_websocket_route(ferry_module *m, const char *pattern_text, const char *handler_name) {
    const handler *h = router_need_handler(m, pattern_text, handler_name);
    return h ? ferry_route(m, pattern_text, handshake_route, h->entry.name) : registry_error();
}
