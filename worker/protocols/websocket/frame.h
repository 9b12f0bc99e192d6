/* WebSocket frames on the wire. */
#pragma once

#include "shared/base/hash.h"
#include "shared/base/must.h"

#include <endian.h>

typedef enum frame_opcode {
    FRAME_CONTINUATION = 0,
    FRAME_TEXT = 1,
    FRAME_BINARY = 2,
    FRAME_CLOSE = 8,
    FRAME_PING = 9,
    FRAME_PONG = 10,
} frame_opcode;

enum { FRAME_LONGEST_CONTROL = 125, FRAME_LONGEST_SERVER_HEAD = 10 };

typedef struct frame {
    uint64_t length;
    uint32_t mask; /* its bytes are in the order of the wire */
    uint8_t opcode;
    bool last;
} frame;

/* What is wrong with the first two bytes of a client's frame, or NULL. */
static inline const char *frame_fault(uint8_t first, uint8_t second) {
    if (UNLIKELY(first & 0x70)) return "a reserved bit is set";
    if (UNLIKELY((first & 7) > 2)) return "the opcode is unknown";
    if (UNLIKELY(!(second & 0x80))) return "the frame is not masked";
    if (UNLIKELY(first & 8) && (!(first & 0x80) || (second & 0x7f) > FRAME_LONGEST_CONTROL))
        return "a control frame is fragmented or too long";
    return NULL;
}

/* Reads the head of a client's frame from at least two bytes. Returns its length, or 0. */
static inline size_t frame_read_head(frame *f, ferry_str in) {
    uint8_t first = (uint8_t)in.ptr[0], length = in.ptr[1] & 0x7f;
    size_t extra = length < 126 ? 0 : length == 126 ? 2 : 8, size = 2 + extra + sizeof f->mask;
    if (UNLIKELY(in.len < size)) return 0;
    *f = (frame){.length = extra ? 0 : length, .opcode = first & 0x0f, .last = first & 0x80};
    for (size_t i = 0; i < extra; i++) f->length = f->length << 8 | (uint8_t)in.ptr[2 + i];
    memcpy(&f->mask, in.ptr + 2 + extra, sizeof f->mask);
    return size;
}

/* Writes the head of a whole, unmasked frame, and returns its length. */
static inline size_t frame_write_head(char *out, frame_opcode opcode, size_t length) {
    size_t extra = length < 126 ? 0 : length <= UINT16_MAX ? 2 : 8;
    out[0] = (char)(0x80 | opcode);
    out[1] = (char)(!extra ? length : extra == 2 ? 126 : 127);
    for (size_t i = extra; i; i--, length >>= 8) out[1 + i] = (char)length;
    return 2 + extra;
}

/* `out` may be `in.ptr` itself. Returns the mask for the bytes that follow. */
uint32_t frame_unmask(char *out, ferry_str in, uint32_t mask);
