/* Measures the nesting of msgpack values that are known to be whole. */
#include "shared/codec/scan.h"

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
