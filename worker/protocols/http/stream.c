/* Responses whose body a handler writes over time. No future is involved, so they move. */
#include "worker/protocols/http/stream.h"

#include "worker/pipeline/outlet.h"
#include "worker/protocols/http/response.h"
#include "worker/protocols/http/serve.h"

enum { CHUNK_FRAMING_BYTES = 20 };

ferry_ctx *ferry_http_stream(ferry_call *call, const char *handler_name, int64_t length) {
    exchange *x = exchange_of(call);
    const handler *h = handler_find(handler_name);
    if (!serve_may_hand_over(x)) return NULL;
    if (!h) {
        x->fault = "ferry_http_stream names an unknown handler";
        return NULL;
    }
    x->length = (uint64_t)length;
    exchange_output framing = length >= 0   ? OUTPUT_COUNTED
                              : x->head.old ? OUTPUT_UNTIL_CLOSE
                                            : OUTPUT_CHUNKS;
    response_send_head(x, framing, x->length);
    if (response_has_body(x)) return serve_add_guest(x, h);
    x->output = OUTPUT_DONE;
    return NULL;
}

int stream_write(ferry_ctx *http, ferry_msg *msg) {
    exchange *x = *exchange_slot(http);
    if (!ferry_msg_is_bytes(msg)) return ferry_write_msg(http, msg);
    if (!x || !exchange_is_streaming(x)) return FERRY_EINVAL;
    ferry_str bytes = ferry_msg_bytes(msg);
    if (x->output == OUTPUT_COUNTED && bytes.len > x->length - x->sent) return FERRY_ETOOBIG;
    x->sent += bytes.len;
    if (x->output != OUTPUT_CHUNKS) return ferry_write_msg(http, msg);
    if (!bytes.len) return 0; /* an empty chunk would end the body */

    outlet o;
    if (!outlet_open(&o, http, bytes.len + CHUNK_FRAMING_BYTES)) return FERRY_ECLOSED;
    outlet_put_number(&o, bytes.len, 16);
    outlet_put(&o, FERRY_STR("\r\n"));
    outlet_put(&o, bytes);
    outlet_put(&o, FERRY_STR("\r\n"));
    return outlet_close(&o);
}

int ferry_http_end(ferry_ctx *ctx) {
    /* A handler that has been removed belongs to an earlier response. */
    exchange *x = ctx && !ctx->removed ? exchange_find(ctx) : NULL;
    if (!x || !exchange_is_streaming(x)) return FERRY_EINVAL;
    bool cut_short = x->output == OUTPUT_COUNTED && x->sent < x->length;
    if (x->output == OUTPUT_CHUNKS) ferry_write(x->ctx, FERRY_STR("0\r\n\r\n"));
    x->closes |= cut_short;
    x->output = OUTPUT_DONE;
    if (!x->calling) serve_end(x);
    return cut_short ? FERRY_EINVAL : 0;
}
