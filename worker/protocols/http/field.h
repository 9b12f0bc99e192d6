/* The grammar that heads, trailers and responses share: tokens, field values and lists. */
#pragma once

#include "shared/base/hash.h"
#include "shared/base/must.h"
#include "shared/base/text.h"

#include <endian.h>

enum { CHAR_TOKEN = 1, CHAR_HOST = 2, CHAR_PATH = 4 /* needs no second look in a path */ };

extern uint8_t field_classes[256];

/* The end of a run of characters of one class. */
static inline const char *field_skip(const char *at, const char *end, uint8_t wanted) {
    for (; LIKELY(end - at >= 8); at += 8) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            if (!(field_classes[(uint8_t)at[i]] & wanted)) return at + i;
    }
    while (at < end && field_classes[(uint8_t)*at] & wanted) at++;
    return at;
}

static inline bool field_is_control(char c) {
    return ((uint8_t)c < ' ' && c != '\t') || c == 0x7f;
}

/* Marks the first of eight bytes that is a control character or a tab, and perhaps later ones. */
static inline uint64_t field_mark_controls(const char *at) {
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word = le64toh(hash_load(at, 8));
    return ((word - ones * ' ') | ((word ^ ones * 0x7f) - ones)) & ~word & ones * 0x80;
}

/* The first byte that no field value may hold, or `end`. */
static inline const char *field_skip_value(const char *at, const char *end) {
    for (; end - at >= 8; at += 8) {
        uint64_t marks = field_mark_controls(at);
        if (!marks) continue;
        at += (unsigned)__builtin_ctzll(marks) / 8;
        if (LIKELY(*at != '\t')) return at;
        break;
    }
    while (at < end && !field_is_control(*at)) at++;
    return at;
}

static inline bool field_is_token(ferry_str text) {
    return text.len && field_skip(text.ptr, text.ptr + text.len, CHAR_TOKEN) == text.ptr + text.len;
}

static inline bool field_is_value(ferry_str text) {
    if (text.len >= 8 && text.len <= 16 &&
        !(field_mark_controls(text.ptr) | field_mark_controls(text.ptr + text.len - 8)))
        return true;
    return !text.len || field_skip_value(text.ptr, text.ptr + text.len) == text.ptr + text.len;
}

static inline ferry_str field_trim(ferry_str text) {
    while (text.len && (*text.ptr == ' ' || *text.ptr == '\t')) text = text_after(text, 1);
    while (text.len && (text.ptr[text.len - 1] == ' ' || text.ptr[text.len - 1] == '\t'))
        text.len--;
    return text;
}

static inline char field_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Equal but for the case of ASCII letters, whatever the locale. */
static inline bool field_equal(ferry_str a, ferry_str b) {
    if (a.len != b.len) return false;
    for (size_t i = 0; i < a.len; i++)
        if (a.ptr[i] != b.ptr[i] && field_lower(a.ptr[i]) != field_lower(b.ptr[i])) return false;
    return true;
}

/* The same and quicker, for text with no control character and a literal of at least four small
 * letters, digits, spaces and dashes. */
static inline __attribute__((always_inline)) bool field_is(ferry_str text, ferry_str lower) {
    if (text.len != lower.len) return false;
    uint64_t differences = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < lower.len; i += 4) {
        size_t at = i + 4 <= lower.len ? i : lower.len - 4;
        differences |= (hash_load(text.ptr + at, 4) | 0x20202020) ^ hash_load(lower.ptr + at, 4);
    }
    return !differences;
}

/* Takes what precedes the next separator. After the last piece, `rest->ptr` is NULL. */
ferry_str field_cut(ferry_str *rest, char separator);

/* Takes the next of a head's field lines, which have been checked already. */
bool field_next(ferry_str *lines, ferry_str *name, ferry_str *value);

/* The value of the next line with that name, or a NULL pointer. */
ferry_str field_find(ferry_str *lines, ferry_str name);

/* Whether any line with that name lists the item, by that comparison. */
bool field_lists(ferry_str lines, ferry_str name, ferry_str item,
                 bool (*equal)(ferry_str, ferry_str));
