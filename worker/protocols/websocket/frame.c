/* Unmasks a client's payload, a vector at a time. */
#include "worker/protocols/websocket/frame.h"

typedef uint32_t vector __attribute__((vector_size(16), aligned(1), may_alias));

uint32_t frame_unmask(char *out, ferry_str in, uint32_t mask) {
    const vector masks = {mask, mask, mask, mask};
    size_t at = 0;
#pragma GCC unroll 4
    for (; at < in.len / sizeof masks * sizeof masks; at += sizeof masks)
        *(vector *)(out + at) = *(const vector *)(in.ptr + at) ^ masks;

    uint32_t key = le32toh(mask);
    for (; at < in.len; at++) {
        out[at] = (char)((uint8_t)in.ptr[at] ^ key);
        key = key >> 8 | key << 24;
    }
    return htole32(key);
}
