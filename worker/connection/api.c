/* What a module may ask of its connection. */
#include "worker/connection/deadline.h"
#include "worker/connection/tunnel.h"
#include "worker/pipeline/pipeline.h"

#include <stdio.h>

bool ferry_is_open(const ferry_ctx *ctx) {
    return ctx && conn_takes_output(ctx->conn) && !ctx->conn->last_words;
}

bool ferry_is_writable(const ferry_ctx *ctx) {
    return ferry_is_open(ctx) && !ctx->conn->unwritable;
}

void ferry_set_duplex(ferry_ctx *ctx) {
    if (!ctx) return;
    ctx->conn->duplex = true;
    conn_resume(ctx->conn, PAUSE_OUTPUT);
}

void ferry_pause(ferry_ctx *ctx) {
    if (ctx) conn_pause(ctx->conn, PAUSE_MODULE);
}

void ferry_resume(ferry_ctx *ctx) {
    if (ctx) conn_resume(ctx->conn, PAUSE_MODULE);
}

void ferry_set_idle_timeout(ferry_ctx *ctx, uint32_t timeout) {
    if (!ctx || ctx->conn->phase != CONN_OPEN) return;
    conn_set_idle_timeout(ctx->conn, timeout);
    deadline_plan(ctx->conn);
}

size_t ferry_max_message(const ferry_ctx *ctx) {
    return (ctx ? ctx->conn->endpoint->limits : &self.config->limits)->max_message;
}

const char *ferry_peer_address(const ferry_ctx *ctx) {
    return ctx ? peer_address(&ctx->conn->peer) : "";
}

const char *conn_describe(const conn *c) {
    static char text[sizeof "from " + INET6_ADDRSTRLEN];
    if (c->endpoint->pipeline->for_actors) return "of an actor";
    snprintf(text, sizeof text, "%s %s", conn_is_outbound(c) ? "to" : "from",
             peer_address(&c->peer));
    return text;
}

uint16_t ferry_peer_port(const ferry_ctx *ctx) {
    return ctx ? ctx->conn->peer.port : 0;
}

const char *ferry_tls_info(const ferry_ctx *ctx, const char *name) {
    return ctx && name ? tunnel_detail(ctx->conn, name) : NULL;
}

void ferry_close(ferry_ctx *ctx) {
    if (ctx) conn_close(ctx->conn);
}

void ferry_finish(ferry_ctx *ctx) {
    if (!ctx || !conn_is_live(ctx->conn)) return;
    ctx->conn->deaf = true;
    conn_finish(ctx->conn);
    conn_touch(ctx->conn);
}

void ferry_abort(ferry_ctx *ctx) {
    if (ctx) conn_abort(ctx->conn);
}

void ferry_shutdown(ferry_ctx *ctx) {
    if (!ferry_is_open(ctx)) return;
    conn_shutdown(ctx->conn);
    ctx->conn->last_words = true;
}
