/* Decodes the head of one msgpack value. The reader and the scanner both stand on this. */
#pragma once

#include "shared/base/must.h"

#include <ferry.h>

typedef struct token {
    uint64_t value; /* a number's bits, a truth, a length in bytes, or a count */
    uint8_t kind;   /* a ferry_kind; FERRY_END for the one byte that msgpack leaves unused */
    uint8_t head;   /* the bytes that this took; 0 if they have not all arrived */
    bool negative;  /* an integer below zero */
} token;

token token_read_wide(const uint8_t *at, size_t left);

/* `left` must not be 0. */
static inline token token_read(const uint8_t *at, size_t left) {
    uint8_t first = *at;
    if (LIKELY(first < 0x80)) return (token){first, FERRY_INT, 1, false};
    if (first < 0xa0) return (token){first & 15, first < 0x90 ? FERRY_MAP : FERRY_ARRAY, 1, false};
    if (first < 0xc0) return (token){first & 31, FERRY_STRING, 1, false};
    if (first == 0xcc && left >= 2) return (token){at[1], FERRY_INT, 2, false};
    if (first == 0xcd && left >= 3)
        return (token){(uint64_t)at[1] << 8 | at[2], FERRY_INT, 3, false};
    return token_read_wide(at, left);
}

/* The bytes that follow the head. */
static inline uint64_t token_body(token t) {
    return t.kind == FERRY_STRING || t.kind == FERRY_BINARY || t.kind == FERRY_EXT ? t.value : 0;
}

/* The values that follow the head. */
static inline uint64_t token_children(token t) {
    return t.kind == FERRY_ARRAY ? t.value : t.kind == FERRY_MAP ? t.value * 2 : 0;
}
