/* Reads the front of a MessagePack-RPC message in any of its forms. */
#include "worker/protocols/rpc/envelope.h"

/* Steps over one head, which must be of one of two kinds. */
static inline __attribute__((always_inline)) int
envelope_step(ferry_str in, envelope *e, ferry_kind kind, ferry_kind other, token *t) {
    if (UNLIKELY(e->length >= in.len)) return ENVELOPE_MORE;
    *t = token_read((const uint8_t *)in.ptr + e->length, in.len - e->length);
    if (UNLIKELY(t->kind != kind && t->kind != other)) return FERRY_EPROTOCOL;
    e->length += t->head;
    return LIKELY(t->head) ? 0 : ENVELOPE_MORE;
}

/* Some clients send a method's name as a binary. */
static int envelope_read(ferry_str in, envelope *e) {
    token array, type, t;
    int code;
    *e = (envelope){0};
    if ((code = envelope_step(in, e, FERRY_ARRAY, FERRY_ARRAY, &array))) return code;
    if (UNLIKELY(array.value - 3 > 1)) return FERRY_EPROTOCOL;
    if ((code = envelope_step(in, e, FERRY_INT, FERRY_INT, &type))) return code;
    if (UNLIKELY(type.value > RPC_NOTIFICATION ||
                 (type.value == RPC_NOTIFICATION) != (array.value == 3)))
        return FERRY_EPROTOCOL;
    e->type = (rpc_type)type.value;

    if (e->type != RPC_NOTIFICATION) {
        if ((code = envelope_step(in, e, FERRY_INT, FERRY_INT, &t))) return code;
        if (e->type == RPC_REQUEST) e->id = (ferry_str){in.ptr + e->length - t.head, t.head};
        e->answers = t.negative ? UINT64_MAX : t.value;
        e->values = 2;
        if (UNLIKELY(e->type == RPC_RESPONSE)) return 0;
    }
    if ((code = envelope_step(in, e, FERRY_STRING, FERRY_BINARY, &t))) return code;
    if (UNLIKELY(t.value > RPC_LONGEST_METHOD)) return FERRY_EPROTOCOL;
    e->method = (ferry_str){in.ptr + e->length, t.value};
    e->length += t.value;
    if ((code = envelope_step(in, e, FERRY_ARRAY, FERRY_NIL, &t))) return code;
    e->values = t.value;
    return 0;
}

int envelope_take(ferry_str in, const limits *allowed, scan *progress, envelope *e,
                  ferry_str *values) {
    int code = envelope_read(in, e);
    if (code) return code;
    const uint8_t *packed = (const uint8_t *)in.ptr + e->length;
    if (!progress->offset) *progress = (scan){.owed = e->values};
    code = scan_continue(progress, packed, in.len - e->length, allowed->max_message);
    if (code) return code;
    *values = (ferry_str){in.ptr + e->length, progress->offset};
    code = scan_is_deeper(progress, packed, allowed->max_depth) ? ENVELOPE_TOO_DEEP : 0;
    progress->offset = 0;
    return code;
}
