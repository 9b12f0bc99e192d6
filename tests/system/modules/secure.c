/* Shows what a module learns of TLS and of its peer, and how a stream ended. */
#include "testing.h"

/* tls(name) */
static int secure_info(ferry_call *call) {
    char name[64];
    ferry_str asked = ferry_get_str(ferry_args(call));
    snprintf(name, sizeof name, "%.*s", (int)asked.len, asked.ptr);
    const char *value = ferry_tls_info(ferry_call_ctx(call), name);
    return value ? ferry_put_str(ferry_reply(call), ferry_cstr(value)) : 0;
}

static int greeter_open(ferry_ctx *ctx) {
    const char *version = ferry_tls_info(ctx, "version");
    return line_write(ctx, "%s %u %s", ferry_peer_address(ctx), ferry_peer_port(ctx),
                      version ? version : "plain");
}

static int greeter_read(ferry_ctx *ctx, ferry_msg *msg) {
    return ferry_write_msg(ctx, msg);
}

static int greeter_eof(ferry_ctx *ctx) {
    ferry_log(FERRY_INFO, "greeter: end of input");
    ferry_close(ctx);
    return 0;
}

static void greeter_close(ferry_ctx *ctx) {
    ferry_log(FERRY_INFO, "greeter: closed");
}

FERRY_MODULE(m) {
    FERRY_HANDLER(m, "greeter", .open = greeter_open, .read = greeter_read, .eof = greeter_eof,
                  .close = greeter_close);
    ferry_pipeline(m, "greeter", "greeter");
    return ferry_method(m, "tls", secure_info, NULL);
}
