/* What each first byte of a msgpack value means. */
#include "shared/codec/token.h"

const token_form token_forms[32] = {
    {1, 0, 0},  {1, 0, 0}, {1, 0, 0}, {1, 0, 1}, {2, 1, 0}, {3, 2, 0}, {5, 4, 0}, {3, 1, 0},
    {4, 2, 0},  {6, 4, 0}, {5, 4, 0}, {9, 8, 0}, {2, 1, 0}, {3, 2, 0}, {5, 4, 0}, {9, 8, 0},
    {2, 1, 0},  {3, 2, 0}, {5, 4, 0}, {9, 8, 0}, {2, 0, 1}, {2, 0, 2}, {2, 0, 4}, {2, 0, 8},
    {2, 0, 16}, {2, 1, 0}, {3, 2, 0}, {5, 4, 0}, {3, 2, 0}, {5, 4, 0}, {3, 2, 0}, {5, 4, 0},
};

__extension__ const uint8_t token_kinds[256] = {
    [0x00 ... 0x7f] = FERRY_INT,    [0x80 ... 0x8f] = FERRY_MAP, [0x90 ... 0x9f] = FERRY_ARRAY,
    [0xa0 ... 0xbf] = FERRY_STRING, [0xc0] = FERRY_NIL,          [0xc2 ... 0xc3] = FERRY_BOOL,
    [0xc4 ... 0xc6] = FERRY_BINARY, [0xc7 ... 0xc9] = FERRY_EXT, [0xca ... 0xcb] = FERRY_FLOAT,
    [0xcc ... 0xd3] = FERRY_INT,    [0xd4 ... 0xd8] = FERRY_EXT, [0xd9 ... 0xdb] = FERRY_STRING,
    [0xdc ... 0xdd] = FERRY_ARRAY,  [0xde ... 0xdf] = FERRY_MAP, [0xe0 ... 0xff] = FERRY_INT,
};
