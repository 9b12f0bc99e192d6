/* Writes MessagePack-RPC responses. */
#pragma once

#include "shared/codec/writer.h"

#include <endian.h>

/* Who a call answers. For a notification, nobody. */
typedef enum reply_kind { REPLY_NONE, REPLY_TO_ID, REPLY_TO_NEGATIVE_ID } reply_kind;

void reply_put_wide_id(ferry_out *out, reply_kind kind, uint64_t id);

/* Everything before the result of a success. Leaves the writer ready to count the result. */
static inline void reply_begin(ferry_out *out, reply_kind kind, uint64_t id) {
    uint8_t *at = (uint8_t *)buffer_reserve(&out->bytes, 8);
    if (LIKELY(at && id <= UINT32_MAX)) {
        size_t width = id < 0x80 ? 0 : id <= UINT8_MAX ? 1 : id <= UINT16_MAX ? 2 : 4;
        uint32_t big_endian = htobe32((uint32_t)(id << (32 - 8 * width)));
        at[0] = 0x94;
        at[1] = 1;
        at[2] = (uint8_t)(width ? 0xcc + width / 2 : id);
        memcpy(at + 3, &big_endian, sizeof big_endian);
        at[3 + width] = 0xc0;
        buffer_commit(&out->bytes, 4 + width);
        writer_restart(out);
    } else {
        reply_put_wide_id(out, kind, id);
    }
}

/* A whole response, whose error is one string: "code: cause". */
void reply_put_failure(ferry_out *out, reply_kind kind, uint64_t id, int code, ferry_str cause);
