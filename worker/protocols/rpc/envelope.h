/* Reads the front of a MessagePack-RPC message, up to its first argument or its error. */
#pragma once

#include "shared/base/text.h"
#include "shared/codec/scan.h"
#include "shared/config/config.h"

typedef enum rpc_type { RPC_REQUEST, RPC_RESPONSE, RPC_NOTIFICATION } rpc_type;

typedef struct envelope {
    rpc_type type;
    ferry_str id; /* packed; empty unless there is a request to answer */
    ferry_str method;
    uint64_t values;  /* that follow: the arguments, or a response's error and result */
    size_t length;    /* of the envelope itself */
    uint64_t answers; /* a response's id */
} envelope;

enum { ENVELOPE_MORE = SCAN_MORE, ENVELOPE_TOO_DEEP, RPC_LONGEST_METHOD = 1024 };

/* Reads the envelope, and finds the values that follow it. Returns 0 or ENVELOPE_TOO_DEEP for a
 * whole message, ENVELOPE_MORE, or a failure. `progress` is how far the values of a message that is
 * not whole have been scanned; its offset is 0 for a new one. */
int envelope_take(ferry_str in, const limits *allowed, scan *progress, envelope *e,
                  ferry_str *values);

/* For a request or a notification in the short forms that nearly all clients send. Returns false
 * for anything else. */
static inline bool envelope_read_short(ferry_str in, envelope *e) {
    const uint8_t *at = (const uint8_t *)in.ptr;
    size_t id = 0;
    if (UNLIKELY(in.len < 8)) return false;
    if (LIKELY(memcmp(at, "\x94\0", 2) == 0))
        id = at[2] == 0xcd ? 3 : at[2] == 0xce ? 5 : at[2] == 0xcc ? 2 : 1;
    else if (memcmp(at, "\x93\2", 2) != 0)
        return false;
    size_t name = at[2 + id] ^ 0xa0U, array = 3 + id + name;
    if (UNLIKELY((id == 1 && at[2] >= 0x80) || name >= 32 || array >= in.len ||
                 at[array] >> 4 != 9))
        return false;
    *e = (envelope){.type = id ? RPC_REQUEST : RPC_NOTIFICATION,
                    .id = {in.ptr + 2, id},
                    .method = {in.ptr + 3 + id, name},
                    .values = at[array] & 15,
                    .length = array + 1};
    return true;
}
