/* Turns a client's frames into whole messages, and answers its control frames. */
#include "shared/base/text.h"
#include "worker/protocols/websocket/session.h"
#include "worker/protocols/websocket/utf8.h"

#include <sys/param.h>

#define BAD_TEXT "the text is not UTF-8"

delivery session_delivery;

/* Returns 0 for the decoder, which is not called again. */
static ptrdiff_t receive_refuse(ferry_ctx *ctx, uint16_t code, const char *cause) {
    if (code == CLOSE_TOO_BIG)
        self_count(messages_too_big);
    else
        self_count(messages_malformed);
    send_close(ctx, code, text_from(cause));
    return 0;
}

static inline void receive_deliver(ferry_ctx *ctx, frame_opcode opcode, ferry_str bytes) {
    delivery outer = session_delivery;
    session_delivery = (delivery){ctx, bytes, opcode};
    ferry_fire_bytes(ctx, bytes);
    session_delivery = outer;
}

static void receive_close(ferry_ctx *ctx, ferry_str payload) {
    if (!payload.len) {
        send_close(ctx, CLOSE_NO_CODE, payload);
        return;
    }
    uint16_t code = payload.len < 2 ? 0 : be16toh((uint16_t)hash_load(payload.ptr, 2));
    if (!close_code_is_sendable(code))
        receive_refuse(ctx, CLOSE_PROTOCOL, "the close code is not valid");
    else if (!utf8_is_sound(text_after(payload, 2)))
        receive_refuse(ctx, CLOSE_BAD_TEXT, BAD_TEXT);
    else
        send_close(ctx, code, text_after(payload, 2));
}

static void receive_control(ferry_ctx *ctx, const frame *f, const char *masked) {
    char bytes[FRAME_LONGEST_CONTROL];
    frame_unmask(bytes, (ferry_str){masked, f->length}, f->mask);
    if (f->opcode == FRAME_PING) send_frame(ctx, FRAME_PONG, (ferry_str){bytes, f->length});
    if (f->opcode == FRAME_CLOSE) receive_close(ctx, (ferry_str){bytes, f->length});
}

static bool receive_check_text(session *s, bool whole) {
    ferry_str text = buffer_bytes(&s->message);
    s->checked += (uint32_t)utf8_sound_length(text_after(text, s->checked));
    return whole ? s->checked == text.len : utf8_may_continue(text_after(text, s->checked));
}

/* Takes what is here of a frame's payload. Unmasking it is also its one copy. */
static ptrdiff_t receive_payload(ferry_ctx *ctx, session *s, ferry_str in) {
    in.len = MIN(in.len, s->left);
    if (in.len) {
        char *room = buffer_reserve(&s->message, in.len);
        if (!room) return FERRY_ENOMEM;
        s->mask = frame_unmask(room, in, s->mask);
        buffer_commit(&s->message, in.len);
        s->left -= (uint32_t)in.len;
    }
    bool whole = s->last && !s->left;
    if (s->opcode == FRAME_TEXT && !receive_check_text(s, whole))
        return receive_refuse(ctx, CLOSE_BAD_TEXT, BAD_TEXT);
    if (!whole) return (ptrdiff_t)in.len;

    buffer message = s->message;
    frame_opcode opcode = s->opcode;
    s->message = (buffer){0};
    s->checked = s->fragments = 0;
    s->opcode = FRAME_CONTINUATION;
    receive_deliver(ctx, opcode, buffer_bytes(&message));
    buffer_free(&message);
    return (ptrdiff_t)in.len;
}

/* Returns how much of the payload it used. */
static inline ptrdiff_t receive_data(ferry_ctx *ctx, session *s, const frame *f, ferry_str in) {
    const limits *allowed = ctx->conn->endpoint->limits;
    if (UNLIKELY(!f->opcode == !s->opcode))
        return receive_refuse(ctx, CLOSE_PROTOCOL, "the fragments are out of order");
    if (UNLIKELY(f->length >> 63))
        return receive_refuse(ctx, CLOSE_PROTOCOL, "the length is not valid");
    if (UNLIKELY(f->length + buffer_length(&s->message) > allowed->max_message))
        return receive_refuse(ctx, CLOSE_TOO_BIG, "the message is larger than max_message");

    /* The first handler's input is the host's own memory, so it can be unmasked where it lies. */
    if (LIKELY(f->opcode && f->last && f->length <= in.len && !ctx->prev)) {
        in.len = f->length;
        frame_unmask((char *)in.ptr, in, f->mask);
        if (f->opcode == FRAME_TEXT && UNLIKELY(!utf8_is_sound(in)))
            return receive_refuse(ctx, CLOSE_BAD_TEXT, BAD_TEXT);
        receive_deliver(ctx, f->opcode, in);
        return (ptrdiff_t)in.len;
    }
    if (++s->fragments > allowed->max_fragments)
        return receive_refuse(ctx, CLOSE_TOO_BIG, "the message has more than max_fragments");
    if (f->opcode) s->opcode = f->opcode;
    s->last = f->last;
    s->left = (uint32_t)f->length;
    s->mask = f->mask;
    return receive_payload(ctx, s, in);
}

ptrdiff_t receive_decode(ferry_ctx *ctx, ferry_str in) {
    session *s = session_of(ctx);
    s->liveness = PEER_HEARD;
    if (UNLIKELY(s->left)) return receive_payload(ctx, s, in);
    if (UNLIKELY(in.len < 2)) return 0;
    const char *fault = frame_fault((uint8_t)in.ptr[0], (uint8_t)in.ptr[1]);
    if (UNLIKELY(fault)) return receive_refuse(ctx, CLOSE_PROTOCOL, fault);

    frame f;
    size_t head = frame_read_head(&f, in);
    if (UNLIKELY(!head)) return 0;
    if (LIKELY(f.opcode < FRAME_CLOSE)) {
        ptrdiff_t used = receive_data(ctx, s, &f, text_after(in, head));
        return used < 0 ? used : used + (ptrdiff_t)head;
    }
    if (in.len < head + f.length) return 0;
    receive_control(ctx, &f, in.ptr + head);
    return (ptrdiff_t)(head + f.length);
}
