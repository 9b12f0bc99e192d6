/* Turns writes and published values into frames. */
#include "shared/base/text.h"
#include "worker/pipeline/outlet.h"
#include "worker/protocols/websocket/session.h"
#include "worker/protocols/websocket/utf8.h"

int send_frame(ferry_ctx *websocket, frame_opcode opcode, ferry_str payload) {
    outlet o;
    if (!outlet_open(&o, websocket, FRAME_LONGEST_SERVER_HEAD + payload.len)) return FERRY_ECLOSED;
    o.at += frame_write_head(o.at, opcode, payload.len);
    outlet_put(&o, payload);
    return outlet_close(&o);
}

void send_close(ferry_ctx *websocket, uint16_t code, ferry_str reason) {
    session *s = session_of(websocket);
    if (s->close_code) return;
    char payload[FRAME_LONGEST_CONTROL] = {(char)(code >> 8), (char)code};
    if (reason.len) memcpy(payload + 2, reason.ptr, reason.len);
    send_frame(websocket, FRAME_CLOSE,
               (ferry_str){payload, code == CLOSE_NO_CODE ? 0 : 2 + reason.len});
    s->close_code = code;
    buffer_free(&s->message);
    buffer_append(&s->message, payload + 2, reason.len);
    conn_shutdown(websocket->conn); /* no frame may follow, even in this turn */
    ferry_close(websocket);
}

static inline bool is_being_delivered(const ferry_ctx *websocket, ferry_str bytes) {
    const delivery *d = &session_delivery;
    return d->ctx == websocket && d->bytes.ptr == bytes.ptr && d->bytes.len == bytes.len;
}

static int send_message(ferry_ctx *websocket, bool binary, ferry_str bytes) {
    if (!binary && !utf8_is_sound(bytes)) return FERRY_EINVAL; /* the client would have to close */
    return send_frame(websocket, binary ? FRAME_BINARY : FRAME_TEXT, bytes);
}

int send_write(ferry_ctx *ctx, ferry_msg *msg) {
    if (UNLIKELY(msg->type)) return ferry_write_msg(ctx, msg);
    ferry_str bytes = {msg->data, msg->length};
    if (is_being_delivered(ctx, bytes)) return send_frame(ctx, session_delivery.opcode, bytes);
    return send_message(ctx, session_of(ctx)->binary, bytes);
}

int send_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    for (ferry_kind kind; (kind = ferry_peek(values)) != FERRY_END;) {
        bool plain = kind == FERRY_STRING || kind == FERRY_BINARY;
        ferry_str payload = plain ? ferry_get_str(values) : ferry_get_packed(values);
        bool text = kind == FERRY_STRING && utf8_is_sound(payload);
        char head[FRAME_LONGEST_SERVER_HEAD];
        size_t length = frame_write_head(head, text ? FRAME_TEXT : FRAME_BINARY, payload.len);
        ferry_append(wire, (ferry_str){head, length});
        ferry_append(wire, payload);
    }
    return ferry_end(values);
}

static ferry_ctx *websocket_find(ferry_ctx *ctx) {
    return ferry_find(ctx, "websocket");
}

ferry_kind ferry_websocket_kind(const ferry_ctx *ctx) {
    const delivery *d = &session_delivery;
    if (!ctx || !d->ctx || d->ctx->conn != ctx->conn) return FERRY_END;
    return d->opcode == FRAME_TEXT ? FERRY_STRING : FERRY_BINARY;
}

int ferry_websocket_send(ferry_ctx *ctx, ferry_kind kind, ferry_str bytes) {
    ferry_ctx *websocket = websocket_find(ctx);
    if (!ferry_is_open(ctx)) return FERRY_ECLOSED;
    if (!websocket || (kind != FERRY_STRING && kind != FERRY_BINARY)) return FERRY_EINVAL;
    return send_message(websocket, kind == FERRY_BINARY, bytes);
}

int ferry_websocket_set_kind(ferry_ctx *ctx, ferry_kind kind) {
    ferry_ctx *websocket = websocket_find(ctx);
    if (!websocket || (kind != FERRY_STRING && kind != FERRY_BINARY)) return FERRY_EINVAL;
    session_of(websocket)->binary = kind == FERRY_BINARY;
    return 0;
}

int ferry_websocket_subscribe(ferry_ctx *ctx, ferry_str topic) {
    return ferry_subscribe(websocket_find(ctx), topic);
}

void ferry_websocket_unsubscribe(ferry_ctx *ctx, ferry_str topic) {
    ferry_unsubscribe(websocket_find(ctx), topic);
}

int ferry_websocket_close(ferry_ctx *ctx, int code, const char *reason_text) {
    ferry_ctx *websocket = websocket_find(ctx);
    if (!ferry_is_open(ctx)) return FERRY_ECLOSED;
    if (!websocket || !close_code_is_sendable((unsigned)code)) return FERRY_EINVAL;
    ferry_str reason = ferry_cstr(reason_text);
    if (reason.len > FRAME_LONGEST_CONTROL - 2) reason.len = FRAME_LONGEST_CONTROL - 2;
    reason.len = utf8_sound_length(reason);
    send_close(websocket, (uint16_t)code, reason);
    return 0;
}

int ferry_websocket_close_code(ferry_ctx *ctx, ferry_str *reason) {
    ferry_ctx *websocket = websocket_find(ctx);
    const session *s = websocket ? session_of(websocket) : NULL;
    bool told = s && s->close_code;
    if (reason) *reason = told ? buffer_bytes(&s->message) : FERRY_STR("");
    return told                            ? s->close_code
           : s && !conn_is_live(ctx->conn) ? session_parting_code(ctx->conn)
                                           : 0;
}
