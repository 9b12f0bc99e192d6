/* A connection's only handler until its PROXY header has come, so that the listener's pipeline
 * opens with the client's real address. Being a handler, it moves at a reload like any other. */
#include "shared/codec/proxy_header.h"

#include "worker/pipeline/pipeline.h"
#include "worker/protocols/protocols.h"

static int header_await(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, 0, ctx->conn->endpoint->limits->handshake_timeout, 0);
}

static int header_refuse(ferry_ctx *ctx, const char *why) {
    self_count(proxy_headers_refused);
    ferry_fire_error(ctx, FERRY_EPROTOCOL, why);
    return 0;
}

static int header_late(ferry_ctx *ctx, uint32_t tag) {
    return header_refuse(ctx, "no PROXY protocol header came within handshake_timeout");
}

static ptrdiff_t header_decode(ferry_ctx *ctx, ferry_str in) {
    conn *c = ctx->conn;
    ptrdiff_t length = proxy_header_read(in, &c->peer);
    if (length <= 0) return length ? header_refuse(ctx, PROXY_HEADER_REFUSAL) : 0;
    if (pipeline_build(c, c->endpoint->pipeline)) return FERRY_ENOMEM;
    ferry_remove(ctx);
    pipeline_open(c);
    return length;
}

int proxy_header_register(ferry_module *m) {
    return FERRY_HANDLER(m, PROXY_HEADER_HANDLER, .open = header_await, .decode = header_decode,
                         .timer = header_late);
}
