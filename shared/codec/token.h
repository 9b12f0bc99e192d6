/* Decodes the head of one msgpack value. The reader and the scanner both stand on this. */
#pragma once

#include "shared/base/must.h"

#include <endian.h>
#include <ferry.h>
#include <string.h>

typedef struct token {
    uint64_t value; /* a number's bits, a truth, a length in bytes, or a count */
    uint8_t kind;   /* a ferry_kind; FERRY_END for the one byte that msgpack leaves unused */
    uint8_t head;   /* the bytes that this took; 0 if they have not all arrived */
    bool negative;  /* an integer below zero */
} token;

/* The heads from 0xc0 to 0xdf. `width` bytes of big-endian value follow the first byte; with none,
 * the value is `fixed`. An extension's head ends with its type. */
typedef struct token_form {
    uint8_t head, width, fixed;
} token_form;

extern const token_form token_forms[32];

static inline uint64_t token_load(const uint8_t *at, unsigned width, size_t left) {
    uint64_t value = 0;
    if (LIKELY(left >= sizeof value)) {
        memcpy(&value, at, sizeof value);
        return be64toh(value) >> (64 - 8 * width);
    }
    for (unsigned i = 0; i < width; i++) value = value << 8 | at[i];
    return value;
}

/* `left` must not be 0. */
static inline __attribute__((always_inline)) token token_read(const uint8_t *at, size_t left) {
    uint8_t first = *at;
    if (LIKELY(first < 0x80)) return (token){first, FERRY_INT, 1, false};
    if (first < 0xa0) return (token){first & 15, first < 0x90 ? FERRY_MAP : FERRY_ARRAY, 1, false};
    if (first < 0xc0) return (token){first & 31, FERRY_STRING, 1, false};
    if (first >= 0xe0) return (token){(uint64_t)first - 256, FERRY_INT, 1, true};

    token_form form = token_forms[first & 31];
    token t = {.value = form.fixed, .kind = ferry_kind_of_(first)};
    if (UNLIKELY(form.head > left)) return t;
    t.head = form.head;
    if (!form.width) return t;
    t.value = token_load(at + 1, form.width, left - 1);
    if ((first & ~3U) == 0xd0 && at[1] >= 0x80) {
        t.value |= UINT64_MAX << (8 * form.width - 1);
        t.negative = true;
    }
    return t;
}

/* The bytes that follow the head. */
static inline uint64_t token_body(token t) {
    return t.kind == FERRY_STRING || t.kind == FERRY_BINARY || t.kind == FERRY_EXT ? t.value : 0;
}

/* The values that follow the head. */
static inline uint64_t token_children(token t) {
    return t.kind == FERRY_ARRAY ? t.value : t.kind == FERRY_MAP ? t.value * 2 : 0;
}
