/* Writes MessagePack-RPC requests, and notifications, which are requests with no id. */
#pragma once

#include "shared/codec/writer.h"

enum { RPC_NO_ID = -1 };

typedef struct rpc_request {
    int64_t id;
    ferry_str method, packed;
    uint32_t count; /* of the arguments in `packed` */
} rpc_request;

/* `args` is NULL, or holds whole values. */
static inline rpc_request request_of(int64_t id, const char *method, const ferry_out *args) {
    return (rpc_request){id, ferry_cstr(method), ferry_out_bytes(args), args ? args->values : 0};
}

int request_append(buffer *bytes, const rpc_request *r);
int request_send(ferry_ctx *ctx, const rpc_request *r);

/* An `encode` hook, which makes a notification of a topic's message. */
int request_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg);
