/* Measures the nesting of msgpack values that are known to be whole. */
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

bool scan_deeper_than(const uint8_t *bytes, size_t length, size_t depth) {
    uint64_t outer[SCAN_DEEPEST], owed = UINT64_MAX;
    size_t open = 0;
    MUST(depth <= SCAN_DEEPEST);
    for (size_t offset = 0; offset < length;) {
        token t = token_read(bytes + offset, length - offset);
        offset += t.head + token_body(t);
        owed--;
        if (t.kind == FERRY_ARRAY || t.kind == FERRY_MAP) {
            if (open == depth) return true;
            outer[open++] = owed;
            owed = token_children(t);
        }
        while (!owed && open) owed = outer[--open];
    }
    return false;
}
