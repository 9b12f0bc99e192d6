/* Writes MessagePack-RPC requests and notifications. */
#include "worker/protocols/rpc/request.h"

#include "shared/codec/reader.h"
#include "worker/pipeline/outlet.h"
#include "worker/protocols/rpc/envelope.h"

#include <msgpack.h>

enum { ROOM_FOR_HEADS = 17 };

static size_t request_room(const rpc_request *r) {
    return ROOM_FOR_HEADS + r->method.len + r->packed.len;
}

static inline int head_store(void *at, const char *bytes, size_t length) {
    *(char **)at = mempcpy(*(char **)at, bytes, length);
    return 0;
}

/* Returns the end of it. */
static __attribute__((flatten)) char *request_put(char *at, const rpc_request *r) {
    msgpack_packer heads = {&at, head_store};
    bool answered = r->id != RPC_NO_ID;
    msgpack_pack_array(&heads, 3 + answered);
    msgpack_pack_uint8(&heads, answered ? RPC_REQUEST : RPC_NOTIFICATION);
    if (answered) msgpack_pack_uint32(&heads, (uint32_t)r->id);
    msgpack_pack_str(&heads, r->method.len);
    at = text_put(at, r->method);
    msgpack_pack_array(&heads, r->count);
    return text_put(at, r->packed);
}

int request_append(buffer *bytes, const rpc_request *r) {
    char *room = buffer_reserve(bytes, request_room(r));
    if (room) buffer_commit(bytes, (size_t)(request_put(room, r) - room));
    return room ? 0 : FERRY_ENOMEM;
}

int request_send(ferry_ctx *ctx, const rpc_request *r) {
    outlet o;
    if (!outlet_open(&o, ctx, request_room(r))) return FERRY_ECLOSED;
    o.at = request_put(o.at, r);
    return outlet_close(&o);
}

int request_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    rpc_request r = {RPC_NO_ID, topic, reader_rest(values), 0};
    for (; reader_more(values); r.count++) ferry_get_packed(values);
    return values->error ? values->error : request_append(&wire->bytes, &r);
}

int ferry_send_notification(ferry_handle to, const char *method, const ferry_out *args) {
    int code = writer_check(args, UINT32_MAX);
    if (code) return code;
    rpc_request r = request_of(RPC_NO_ID, method, args);
    buffer bytes = {0};
    if (!(code = request_append(&bytes, &r))) code = ferry_send(to, buffer_bytes(&bytes));
    buffer_free(&bytes);
    return code;
}
