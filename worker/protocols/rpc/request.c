/* Writes MessagePack-RPC requests and notifications. */
#include "worker/protocols/rpc/request.h"

#include "shared/codec/reader.h"
#include "worker/pipeline/outlet.h"
#include "worker/protocols/rpc/envelope.h"

enum { ROOM_FOR_HEADS = 32 };

__attribute__((flatten)) int request_put(ferry_out *out, const rpc_request *r) {
    bool answered = r->id != RPC_NO_ID;
    ferry_put_array(out, 3 + answered);
    ferry_put_uint(out, answered ? RPC_REQUEST : RPC_NOTIFICATION);
    if (answered) ferry_put_uint(out, (uint64_t)r->id);
    ferry_put_str(out, r->method);
    ferry_put_array(out, r->count);
    return writer_put_packed(out, r->packed, r->count);
}

int request_send(ferry_ctx *ctx, const rpc_request *r) {
    size_t size = ROOM_FOR_HEADS + r->method.len + r->packed.len;
    outlet o;
    if (!outlet_open(&o, ctx, size)) return FERRY_ECLOSED;
    ferry_out out = writer_over(o.at, size);
    int fault = request_put(&out, r);
    if (!fault) o.at += buffer_length(&out.bytes);
    int code = outlet_close(&o);
    return fault ? fault : code;
}

int request_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    rpc_request r = {RPC_NO_ID, topic, reader_rest(values), 0};
    for (; reader_more(values); r.count++) ferry_get_packed(values);
    return values->error ? values->error : request_put(wire, &r);
}

int ferry_send_notification(ferry_handle to, const char *method, const ferry_out *args) {
    int code = writer_check(args, UINT32_MAX);
    if (code) return code;
    rpc_request r = request_of(RPC_NO_ID, method, args);
    ferry_out out = {0};
    if (!(code = request_put(&out, &r))) code = ferry_send(to, ferry_out_bytes(&out));
    writer_free(&out);
    return code;
}
