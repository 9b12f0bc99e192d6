/* Comparing, copying and printing borrowed strings. */
#pragma once

#include <ferry.h>
#include <string.h>

/* For "%.*s", cut so that a client's text cannot fill a message. */
#define TEXT_ARGS(text) (int)((text).len < 200 ? (text).len : 200), (text).ptr

static inline bool text_ends_equal(ferry_str a, ferry_str b, size_t width) {
    size_t last = a.len - width;
    return memcmp(a.ptr, b.ptr, width) == 0 && memcmp(a.ptr + last, b.ptr + last, width) == 0;
}

/* Names are short, and two loads that may overlap cost less than a call. */
static inline bool text_equal(ferry_str a, ferry_str b) {
    if (a.len != b.len) return false;
    if (a.len < 4) return a.len >= 2 ? text_ends_equal(a, b, 2) : !a.len || *a.ptr == *b.ptr;
    if (a.len < 8) return text_ends_equal(a, b, 4);
    if (a.len <= 16) return text_ends_equal(a, b, 8);
    return a.len <= 32 ? text_ends_equal(a, b, 16) : memcmp(a.ptr, b.ptr, a.len) == 0;
}

static inline void text_put_ends(char *to, ferry_str text, size_t width) {
    memcpy(to, text.ptr, width);
    memcpy(to + text.len - width, text.ptr + text.len - width, width);
}

/* The same for a copy. Returns the end of it. */
static inline __attribute__((always_inline)) char *text_put(char *to, ferry_str text) {
    if (text.len > 64)
        memcpy(to, text.ptr, text.len);
    else if (text.len > 32)
        text_put_ends(to, text, 32);
    else if (text.len >= 16)
        text_put_ends(to, text, 16);
    else if (text.len >= 8)
        text_put_ends(to, text, 8);
    else if (text.len >= 4)
        text_put_ends(to, text, 4);
    else if (text.len >= 2)
        text_put_ends(to, text, 2);
    else if (text.len)
        *to = *text.ptr;
    return to + text.len;
}

/* The same for bytes that have just been written, a few at a time. Wider loads would wait for those
 * stores to finish. */
static inline char *text_put_fresh(char *to, ferry_str text) {
    if (text.len > 8) return text_put(to, text);
    for (size_t i = 0; i < text.len; i++) to[i] = text.ptr[i];
    return to + text.len;
}

/* Writes the digits, and returns their end. At most 2^63 in base 10, and below 2^60 in base 16. */
static inline char *text_put_number(char *to, uint64_t number, unsigned base) {
    char *end = to + 1;
    for (uint64_t bound = base; bound <= number; bound *= base) end++;
    for (char *at = end; at != to; number /= base) *--at = "0123456789abcdef"[number % base];
    return end;
}

static inline ferry_str text_from(const char *text) {
    return (ferry_str){text, strlen(text)};
}

static inline ferry_str text_after(ferry_str text, size_t skipped) {
    return (ferry_str){text.ptr + skipped, text.len - skipped};
}

/* The length of the well-formed UTF-8 character that starts the text, or 0. */
size_t text_utf8_length(ferry_str text);

/* Finds the candidate nearest to a mistyped word: set `word`, offer each, and read `best`. */
typedef struct suggestion {
    const char *word;
    const char *best; /* NULL if none is near */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *s, const char *candidate);
