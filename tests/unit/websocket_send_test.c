/* What a handler sends to a WebSocket: single messages of either kind, and topics. */
#include "tests/unit/support.h"

static ferry_ctx *handler_ctx;

static int note_open(ferry_ctx *ctx) {
    handler_ctx = ctx;
    ASSERT_BYTES(ferry_http_target(ferry_http_request(ctx)), FERRY_STR("/?a=%20"));
    return 0;
}

static int init(ferry_module *m) {
    FERRY_HANDLER(m, "member", .open = note_open);
    return ferry_websocket_route(m, "/", "member");
}

static ferry_client *websocket_connect(void) {
    START(init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client,
         "GET /?a=%20 HTTP/1.1\r\nHost: h\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
         "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
    ferry_client_take(client);
    ck_assert_ptr_nonnull(handler_ctx);
    return client;
}

TEST(a_message_of_another_kind_leaves_the_kind_of_later_writes_alone) {
    ferry_client *client = websocket_connect();
    ck_assert_int_eq(ferry_websocket_send(handler_ctx, FERRY_BINARY, FERRY_STR("\xff")), 0);
    ck_assert_int_eq(ferry_write(handler_ctx, FERRY_STR("x")), 0);
    ck_assert_int_eq(ferry_websocket_send(handler_ctx, FERRY_MAP, FERRY_STR("")), FERRY_EINVAL);
    ASSERT_TAKES(client, "\x82\x01\xff\x81\x01x");
}

static void publish(const char *topic) {
    ferry_out *values = ferry_pack();
    ferry_put_str(values, ferry_cstr(topic));
    ck_assert_int_eq(ferry_publish(ferry_cstr(topic), values), 0);
}

TEST(a_topic_is_sent_until_it_is_left) {
    ferry_client *client = websocket_connect();
    ck_assert_int_eq(ferry_websocket_subscribe(handler_ctx, FERRY_STR("x")), 0);
    ck_assert_int_eq(ferry_websocket_subscribe(handler_ctx, FERRY_STR("y")), 0);
    publish("x");
    ASSERT_TAKES(client, "\x81\x01x");
    ferry_websocket_unsubscribe(handler_ctx, FERRY_STR("x"));
    publish("x");
    publish("y");
    ASSERT_TAKES(client, "\x81\x01y");
}
