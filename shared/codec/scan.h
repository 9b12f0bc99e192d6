/* Finds where msgpack values end, without allocating, and without rereading input that trickles. */
#pragma once

#include "shared/codec/token.h"

typedef struct scan {
    size_t offset; /* bytes stepped over; past the input while a body is still arriving */
    uint64_t owed; /* values still to step over */
    size_t depth;  /* of nesting: exact after one step, and no less than the truth after several */
} scan;

enum { SCAN_MORE = 1, SCAN_DEEPEST = 1024 };

/* The size of a value whose first byte tells it, and 0 for the rest. */
extern const uint8_t scan_plain_sizes[256];

/* The quick way for a few values of that sort, and for strings of up to 255 bytes. Returns their
 * size, or more than `length`. */
static inline size_t scan_plain(const uint8_t *bytes, size_t length, uint64_t count) {
    size_t offset = 0;
    for (; count; count--) {
        if (UNLIKELY(offset >= length)) return SIZE_MAX;
        uint8_t first = bytes[offset];
        /* A branch that is predicted lets the next value be read before this one has loaded. */
        if (first < 0x80)
            offset += 1;
        else if (first == 0xcd)
            offset += 3;
        else if (LIKELY(scan_plain_sizes[first]))
            offset += scan_plain_sizes[first];
        else if ((first == 0xc4 || first == 0xd9) && offset + 1 < length)
            offset += 2U + bytes[offset + 1];
        else
            return SIZE_MAX;
    }
    return offset;
}

/* For the head of a payload of the largest size, and small values beside it. */
static inline size_t scan_allowance(size_t limit) {
    return 5 + limit / 4096;
}

/* Steps over the values owed. Returns 0 when they are whole, SCAN_MORE when `length` bytes are not
 * enough, FERRY_EPROTOCOL, or FERRY_ETOOBIG as soon as one's body cannot fit in `limit` bytes, or
 * all of them in that and scan_allowance more. */
int scan_any(scan *s, const uint8_t *bytes, size_t length, size_t limit);

/* The same, trying the quick way first. */
static inline int scan_continue(scan *s, const uint8_t *bytes, size_t length, size_t limit) {
    size_t size = s->offset ? SIZE_MAX : scan_plain(bytes, length, s->owed);
    if (size > length || size > limit) return scan_any(s, bytes, length, limit);
    s->offset = size;
    s->owed = 0;
    return 0;
}

/* How deep whole values nest. Anything above SCAN_DEEPEST means only that. */
size_t scan_depth(const uint8_t *bytes, size_t length);

/* For a scan that has found its values whole. */
static inline bool scan_is_deeper(const scan *s, const uint8_t *bytes, size_t depth) {
    return UNLIKELY(s->depth > depth) && scan_depth(bytes, s->offset) > depth;
}
