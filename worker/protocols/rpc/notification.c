/* Writes MessagePack-RPC notifications. */
#include "worker/protocols/rpc/notification.h"

#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "worker/protocols/rpc/envelope.h"

static __attribute__((flatten)) int notification_write(ferry_out *out, ferry_str method,
                                                       ferry_str packed, uint32_t count) {
    ferry_put_array(out, 3);
    ferry_put_uint(out, RPC_NOTIFICATION);
    ferry_put_str(out, method);
    ferry_put_array(out, count);
    return writer_put_packed(out, packed, count);
}

int notification_put(ferry_out *out, const char *method, const ferry_out *args) {
    writer_fail(out, writer_check(args, UINT32_MAX));
    return notification_write(out, ferry_cstr(method), ferry_out_bytes(args),
                              args ? args->values : 0);
}

int notification_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    ferry_str packed = reader_rest(values);
    uint32_t count = 0;
    for (; reader_more(values); count++) ferry_get_packed(values);
    return values->error ? values->error : notification_write(wire, topic, packed, count);
}

int ferry_send_notification(ferry_handle to, const char *method, const ferry_out *args) {
    ferry_out out = {0};
    int code = notification_put(&out, method, args);
    if (!code) code = ferry_send(to, ferry_out_bytes(&out));
    writer_free(&out);
    return code;
}
