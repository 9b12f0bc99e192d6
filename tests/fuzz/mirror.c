/* The module that the protocols serve. It says back what they have parsed. */
#include "tests/fuzz/fuzz.h"

static int method_echo(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_args(call));
    return ferry_end(ferry_args(call));
}

static int method_push(ferry_call *call) {
    ferry_out *args = ferry_pack();
    ferry_copy(args, ferry_args(call));
    return ferry_notify(ferry_call_ctx(call), "pushed", args);
}

static int method_quit(ferry_call *call) {
    ferry_close(ferry_call_ctx(call));
    return 0;
}

static void reply_line(ferry_call *call, ferry_str part) {
    if (part.ptr) ferry_append(ferry_reply(call), part);
    ferry_append(ferry_reply(call), part.ptr ? FERRY_STR("\n") : FERRY_STR("-\n"));
}

static int route_inspect(ferry_call *call) {
    reply_line(call, ferry_http_method(call));
    reply_line(call, ferry_http_target(call));
    reply_line(call, ferry_http_path(call));
    reply_line(call, ferry_http_param(call, "id"));
    reply_line(call, ferry_http_query(call, "q"));
    reply_line(call, ferry_http_form(call, "f"));
    reply_line(call, ferry_http_cookie(call, "c"));
    reply_line(call, ferry_http_note(call, "user"));
    reply_line(call, ferry_http_body(call));
    ferry_str name, value;
    for (size_t cursor = 0; ferry_http_next_header(call, &cursor, &name, &value);) {
        reply_line(call, name);
        reply_line(call, value);
    }
    return 0;
}

static int guard_login(ferry_call *call) {
    ferry_str user = ferry_http_header(call, "Authorization");
    if (!user.ptr) return 0;
    ferry_http_set_note(call, "user", user);
    return ferry_http_pass(call);
}

static int digest_read(ferry_ctx *ctx, ferry_msg *msg) {
    uint64_t *digest = ferry_state(ctx);
    for (ferry_str piece = ferry_msg_bytes(msg); piece.len;)
        *digest = *digest * 257 + input_byte(&piece) + 1;
    return 0;
}

static int digest_save(const void *state, ferry_out *out, uint32_t version) {
    return ferry_put_uint(out, *(const uint64_t *)state);
}

static int digest_restore(void *state, ferry_in *in, uint32_t version) {
    *(uint64_t *)state = ferry_get_u64(in);
    return ferry_end(in);
}

static int route_digest(ferry_call *call) {
    const char *digest = ferry_call_state(call, "digest");
    return digest ? ferry_append(ferry_reply(call), (ferry_str){digest, sizeof(uint64_t)})
                  : FERRY_EFAILED;
}

static int route_stream(ferry_call *call) {
    ferry_ctx *ctx = ferry_http_stream(call, "echo", -1);
    if (!ctx) return 0;
    ferry_write(ctx, FERRY_STR("streamed"));
    return ferry_http_end(ctx);
}

static int route_socket_rpc(ferry_call *call) {
    ferry_websocket_protocol(call, "v1");
    ferry_websocket_set_kind(ferry_websocket_accept(call, "rpc"), FERRY_BINARY);
    return 0;
}

static int echo_read(ferry_ctx *ctx, ferry_msg *msg) {
    return ferry_write_msg(ctx, msg);
}

static int peer_open(ferry_ctx *ctx) {
    uint16_t port = ferry_peer_port(ctx);
    ferry_write(ctx, ferry_cstr(ferry_peer_address(ctx)));
    return ferry_write(ctx, (ferry_str){(const char *)&port, sizeof port});
}

int mirror_init(ferry_module *m) {
    ferry_method(m, "echo", method_echo, NULL);
    ferry_method(m, "push", method_push, NULL);
    ferry_method(m, "quit", method_quit, NULL);

    FERRY_HANDLER(m, "echo", .read = echo_read);
    FERRY_HANDLER(m, "digest", .read = digest_read,
                  .state = {.size = sizeof(uint64_t),
                            .version = 1,
                            .save = digest_save,
                            .restore = digest_restore});
    ferry_route(m, "/echo", route_inspect, NULL);
    ferry_route(m, "GET /users/{id}", route_inspect, NULL);
    ferry_route(m, "/private/{id...}", route_inspect, NULL);
    ferry_guard(m, "/private", guard_login, NULL);
    ferry_blocking_route(m, "/blocking/{id}", route_inspect, NULL);
    ferry_upload_route(m, "PUT /upload", "digest", route_digest, NULL);
    ferry_route(m, "GET /stream", route_stream, NULL);
    ferry_websocket_route(m, "GET /socket/echo", "echo");
    ferry_route(m, "GET /socket/rpc", route_socket_rpc, NULL);

    FERRY_HANDLER(m, "peer", .open = peer_open, .read = echo_read);
    return ferry_pipeline(m, "peer", "peer");
}
