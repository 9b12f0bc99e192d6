/* Checks UTF-8 that may still be arriving. Runs of ASCII go by four words at a time. */
#include "worker/protocols/websocket/utf8.h"

#include "shared/base/hash.h"
#include "shared/base/text.h"

#define HIGH_BITS UINT64_C(0x8080808080808080)

static inline size_t ascii_skip(ferry_str text, size_t at) {
    for (; text.len - at >= 32; at += 32) {
        const char *p = text.ptr + at;
        uint64_t any =
            hash_load(p, 8) | hash_load(p + 8, 8) | hash_load(p + 16, 8) | hash_load(p + 24, 8);
        if (any & HIGH_BITS) break;
    }
    while (text.len - at >= 8 && !(hash_load(text.ptr + at, 8) & HIGH_BITS)) at += 8;
    while (at < text.len && (uint8_t)text.ptr[at] < 0x80) at++;
    return at;
}

size_t utf8_sound_length(ferry_str text) {
    size_t at = 0;
    while ((at = ascii_skip(text, at)) < text.len) {
        do {
            size_t length = text_utf8_length(text_after(text, at));
            if (!length) return at;
            at += length;
        } while (at < text.len && (uint8_t)text.ptr[at] >= 0x80);
    }
    return at;
}

bool utf8_may_continue(ferry_str tail) {
    if (!tail.len) return true;
    if (tail.len > 3) return false;
    /* Completes it with bytes that are allowed after any first byte but these two. */
    uint8_t first = (uint8_t)tail.ptr[0];
    uint8_t whole[4] = {0, first == 0xe0 || first == 0xf0 ? 0xa0 : 0x80, 0x80, 0x80};
    memcpy(whole, tail.ptr, tail.len);
    return text_utf8_length((ferry_str){(const char *)whole, sizeof whole}) > tail.len;
}
