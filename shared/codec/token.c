/* The msgpack heads from 0xc0 up, by table. */
#include "shared/codec/token.h"

#include <endian.h>
#include <string.h>

/* `width` bytes of big-endian value follow the first byte; with none, the value is `fixed`. */
static const struct {
    uint8_t kind, width, fixed;
} heads[32] = {
    {FERRY_NIL, 0, 0},    {FERRY_END, 0, 0},    {FERRY_BOOL, 0, 0},   {FERRY_BOOL, 0, 1},
    {FERRY_BINARY, 1, 0}, {FERRY_BINARY, 2, 0}, {FERRY_BINARY, 4, 0}, {FERRY_EXT, 1, 0},
    {FERRY_EXT, 2, 0},    {FERRY_EXT, 4, 0},    {FERRY_FLOAT, 4, 0},  {FERRY_FLOAT, 8, 0},
    {FERRY_INT, 1, 0},    {FERRY_INT, 2, 0},    {FERRY_INT, 4, 0},    {FERRY_INT, 8, 0},
    {FERRY_INT, 1, 0},    {FERRY_INT, 2, 0},    {FERRY_INT, 4, 0},    {FERRY_INT, 8, 0},
    {FERRY_EXT, 0, 1},    {FERRY_EXT, 0, 2},    {FERRY_EXT, 0, 4},    {FERRY_EXT, 0, 8},
    {FERRY_EXT, 0, 16},   {FERRY_STRING, 1, 0}, {FERRY_STRING, 2, 0}, {FERRY_STRING, 4, 0},
    {FERRY_ARRAY, 2, 0},  {FERRY_ARRAY, 4, 0},  {FERRY_MAP, 2, 0},    {FERRY_MAP, 4, 0},
};

static uint64_t load_big_endian(const uint8_t *at, unsigned width, size_t left) {
    uint64_t value = 0;
    if (left >= sizeof value) {
        memcpy(&value, at, sizeof value);
        return be64toh(value) >> (64 - 8 * width);
    }
    for (unsigned i = 0; i < width; i++) value = value << 8 | at[i];
    return value;
}

token token_read_wide(const uint8_t *at, size_t left) {
    uint8_t first = *at;
    if (first >= 0xe0) return (token){(uint64_t)first - 256, FERRY_INT, 1, true};

    unsigned width = heads[first & 31].width;
    token t = {.value = heads[first & 31].fixed, .kind = heads[first & 31].kind};
    unsigned head = 1 + width + (t.kind == FERRY_EXT); /* an extension's head ends with its type */
    if (head > left) return t;
    t.head = (uint8_t)head;
    if (!width) return t;
    t.value = load_big_endian(at + 1, width, left - 1);
    if (first >= 0xd0 && first <= 0xd3 && at[1] >= 0x80) {
        t.value |= UINT64_MAX << (8 * width - 1);
        t.negative = true;
    }
    return t;
}
