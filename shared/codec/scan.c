/* Steps over msgpack values, and measures their nesting on the way. */
#include "shared/codec/scan.h"

#define SIXTEEN(size)                                                                              \
    size, size, size, size, size, size, size, size, size, size, size, size, size, size, size, size

/* clang-format off */
const uint8_t scan_plain_sizes[256] = {
    SIXTEEN(1), SIXTEEN(1), SIXTEEN(1), SIXTEEN(1),                 /* integers from 0 */
    SIXTEEN(1), SIXTEEN(1), SIXTEEN(1), SIXTEEN(1),
    SIXTEEN(0), SIXTEEN(0),                                         /* maps and arrays */
    1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, /* short strings */
    17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
    1,  0,  1,  1,  0,  0,  0,  0,  0,  0,  5,  9,  2,  3,  5,  9,  /* from nil to uint64 */
    2,  3,  5,  9,  3,  4,  6,  10, 18, 0,  0,  0,  0,  0,  0,  0,  /* from int8 to map32 */
    SIXTEEN(1), SIXTEEN(1),                                         /* integers from -32 */
};
/* clang-format on */

/* The containers that may be open. Each ends when the count of values owed falls to its mark, and
 * only a container raises that count, so nothing need be done between two of them. */
typedef struct nesting {
    size_t open, deepest;
    uint64_t *marks;
} nesting;

/* `owed` leaves out the container itself. */
static inline void nesting_enter(nesting *n, uint64_t owed) {
    while (n->open && n->marks[n->open - 1] > owed) n->open--;
    if (UNLIKELY(n->open > SCAN_DEEPEST)) return;
    n->marks[n->open++] = owed;
    if (n->open > n->deepest) n->deepest = n->open;
}

int scan_any(scan *s, const uint8_t *bytes, size_t length, size_t limit) {
    uint64_t marks[SCAN_DEEPEST + 1], owed = s->owed;
    nesting n = {.marks = marks};
    size_t offset = s->offset;
    for (; LIKELY(offset < length); owed--) {
        if (UNLIKELY(!owed)) break;
        uint8_t first = bytes[offset];
        if (first < 0x80) {
            offset += 1;
        } else if (first < 0xa0) {
            nesting_enter(&n, owed - 1);
            offset += 1;
            owed += (first & 15U) << (first < 0x90);
        } else if (first < 0xc0) {
            offset += first - 0xa0U + 1;
        } else if (first == 0xcb) { /* predicted, unlike a load of the size */
            offset += 9;
        } else if (first == 0xcd) {
            offset += 3;
        } else if (scan_plain_sizes[first]) {
            offset += scan_plain_sizes[first];
        } else {
            token t = token_read(bytes + offset, length - offset);
            if (UNLIKELY(t.kind == FERRY_END)) return FERRY_EPROTOCOL;
            if (UNLIKELY(!t.head)) break;
            if (UNLIKELY(t.value > limit)) return FERRY_ETOOBIG;
            if (t.kind == FERRY_ARRAY || t.kind == FERRY_MAP) nesting_enter(&n, owed - 1);
            offset += t.head + token_body(t);
            owed += token_children(t);
        }
    }
    *s = (scan){offset, owed, s->depth + n.deepest};
    /* Each value needs at least a byte. */
    if (UNLIKELY(offset + owed > limit) && offset + owed > limit + scan_allowance(limit))
        return FERRY_ETOOBIG;
    return owed || offset > length ? SCAN_MORE : 0;
}

size_t scan_depth(const uint8_t *bytes, size_t length) {
    scan all = {.owed = length};
    scan_any(&all, bytes, length, length);
    return all.depth;
}
