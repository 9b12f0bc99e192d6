/* HTTP routes: with parameters, behind a guard, blocking, streamed each way, and publishing. */
#include "bench.h"

#include <stdio.h>

/* One of many routes. It answers with its own number too, so a wrong choice shows. */
static int item(ferry_call *call) {
    ferry_http_respond(call, 200, "text/plain", ferry_cstr(ferry_call_arg(call)));
    ferry_append(ferry_reply(call), ferry_http_param(call, "id"));
    return ferry_append(ferry_reply(call), ferry_http_param(call, "item"));
}

static int session_check(ferry_call *call) {
    ferry_str session = ferry_http_cookie(call, "session");
    return ferry_str_equal(session, FERRY_STR("0123456789abcdef")) ? ferry_http_pass(call) : 0;
}

static int search(ferry_call *call) {
    ferry_http_set_header(call, "Content-Language", ferry_http_header(call, "Accept-Language"));
    return ferry_http_respond(call, 200, "text/plain", ferry_http_query(call, "q"));
}

static int hello(ferry_call *call) {
    return ferry_http_respond(call, 200, "text/plain", FERRY_STR("Hello, World!"));
}

static int peer(ferry_call *call) {
    return ferry_http_respond(call, 200, "text/plain", ferry_cstr(ferry_http_peer_address(call)));
}

static int form(ferry_call *call) {
    ferry_http_respond(call, 200, "text/plain", ferry_http_form(call, "name"));
    return ferry_append(ferry_reply(call), ferry_http_form(call, "comment"));
}

static int stream(ferry_call *call) {
    ferry_http_set_header(call, "Content-Type", FERRY_STR("text/plain"));
    ferry_ctx *ctx = ferry_http_stream(call, "pieces", -1);
    if (!ctx) return 0;
    for (uint64_t i = 0; i < PIECE_COUNT; i++) ferry_write(ctx, piece_get(i));
    return ferry_http_end(ctx);
}

static int upload_read(ferry_ctx *ctx, ferry_msg *msg) {
    *(size_t *)ferry_state(ctx) += ferry_msg_bytes(msg).len;
    return 0;
}

static int upload_end(ferry_call *call) {
    ferry_http_respond(call, 200, "text/plain", FERRY_STR(""));
    return ferry_appendf(ferry_reply(call), "%zu", *(size_t *)ferry_call_state(call, "upload"));
}

static int announce(ferry_call *call) {
    ferry_out *event = ferry_pack();
    ferry_put_str(event, ferry_http_body(call));
    int code = ferry_publish(FERRY_STR("news"), event);
    return code ? code : hello(call);
}

int routes_register(ferry_module *m) {
    static char numbers[10000][8];
    for (int64_t n = 0, count = ferry_setting_int(m, "names", 0); n < count && n < 10000; n++) {
        char pattern[64];
        snprintf(numbers[n], sizeof numbers[n], "%04d", (int)n);
        snprintf(pattern, sizeof pattern, "GET /api/resource%04d/{id}/items/{item}", (int)n);
        ferry_route(m, pattern, item, numbers[n]);
    }
    ferry_guard(m, "/account", session_check, NULL);
    ferry_route(m, "GET /account/search", search, NULL);
    ferry_blocking_route(m, "GET /blocking", hello, NULL);
    ferry_route(m, "GET /peer", peer, NULL);
    ferry_route(m, "POST /form", form, NULL);
    FERRY_HANDLER(m, "pieces", .arg = NULL);
    ferry_route(m, "GET /stream", stream, NULL);
    FERRY_HANDLER(m, "upload", .read = upload_read,
                  .state = {.size = sizeof(size_t), .flags = FERRY_STATE_STAYS});
    ferry_upload_route(m, "POST /upload", "upload", upload_end, NULL);
    return ferry_route(m, "POST /announce", announce, NULL);
}
