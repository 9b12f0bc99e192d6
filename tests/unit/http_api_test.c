/* The HTTP and WebSocket functions at their edges: misuse, and changes under a request. */
#include "shared/base/buffer.h"
#include "tests/unit/support.h"

#define HEAD(start, fields) start " HTTP/1.1\r\nHost: a\r\n" fields "\r\n"
#define UPGRADE(path)                                                                              \
    HEAD("GET " path, "Upgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Version: 13\r\n" \
                      "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n")

static bool uploads_stream = true;
static ferry_ctx *opened;

static int remember(ferry_ctx *ctx) {
    opened = ctx;
    return 0;
}

static int say_target(ferry_call *call) {
    return ferry_append(ferry_reply(call), ferry_http_target(call));
}

static int say_seven(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), 7);
}

static int await_seven(ferry_call *call) {
    return ferry_await(call, ferry_submit("seven", NULL), NULL, NULL);
}

static int misuse(ferry_call *call) {
    char how = *ferry_http_param(call, "how").ptr;
    if (how == 's') ferry_http_stream(call, "unknown", -1);
    if (how == 'w') ferry_websocket_accept(call, "unknown");
    if (how == 'e') ferry_http_events(call, repeated('t', 1025));
    if (how == 't') ferry_http_set_header(call, "Content-Type", FERRY_STR("a/b"));
    return ferry_http_respond(call, 200, "c/d", FERRY_STR("sound"));
}

static int misuse_later(ferry_call *call) {
    return ferry_await(call, ferry_sleep(0), misuse, NULL);
}

static int upload_read(ferry_ctx *ctx, ferry_msg *piece) {
    ferry_call *request = ferry_http_request(ctx);
    bool sound = text_equal(ferry_http_query(request, "q"), FERRY_STR("a b")) &&
                 text_equal(ferry_http_param(request, "name"), FERRY_STR("a+b"));
    return sound ? 0 : FERRY_EFAILED;
}

static int init(ferry_module *m) {
    ferry_task(m, "seven", say_seven, NULL);
    ferry_route(m, "/target", say_target, NULL);
    ferry_route(m, "/values", say_seven, NULL);
    ferry_route(m, "/awaited", await_seven, NULL);
    ferry_blocking_route(m, "/blocking", say_seven, NULL);
    ferry_guard(m, "/guarded", await_seven, NULL);
    ferry_route(m, "/misuse/{how}", misuse, NULL);
    ferry_blocking_route(m, "/blocking/{how}", misuse_later, NULL);
    FERRY_HANDLER(m, "upload", .read = upload_read);
    if (uploads_stream)
        ferry_upload_route(m, "/upload/{name}", "upload", say_target, NULL);
    else
        ferry_route(m, "/upload/{name}", say_target, NULL);
    FERRY_HANDLER(m, "remember", .open = remember);
    ferry_pipeline(m, "fronted", "remember http");
    return ferry_websocket_route(m, "/socket", "remember");
}

static void expect_answer(ferry_client *client, const char *part) {
    ferry_harness_advance(2);
    ferry_str answer = ferry_client_take(client);
    ck_assert_msg(memmem(answer.ptr, answer.len, part, strlen(part)), "\"%.*s\" lacks \"%s\"",
                  TEXT_ARGS(answer), part);
}

#define MSGPACK_SEVEN "application/msgpack\r\nContent-Length: 1\r\n\r\n\7"

static const struct {
    const char *request, *answer;
} exchanges[] = {
    {HEAD("GET /t%61rget?q=+", ""), "\r\n\r\n/t%61rget?q=+"},
    {HEAD("GET /values", ""), MSGPACK_SEVEN},
    {HEAD("GET /awaited", ""), MSGPACK_SEVEN},
    {HEAD("GET /blocking", ""), MSGPACK_SEVEN},
    {HEAD("GET /guarded", ""), "403 Forbidden"},
    {HEAD("GET /guarded", ""), "Content-Length: 0\r\n"},
    {HEAD("GET /misuse/none", ""), "\r\n\r\nsound"},
    {HEAD("GET /misuse/stream", ""), "HTTP/1.1 500 "},
    {UPGRADE("/misuse/websocket"), "HTTP/1.1 500 "},
    {HEAD("GET /misuse/type", ""), "HTTP/1.1 500 "},
    {HEAD("GET /blocking/none", ""), "\r\n\r\nsound"},
    {HEAD("GET /blocking/stream", ""), "HTTP/1.1 500 "},
    {HEAD("GET /blocking/events", ""), "HTTP/1.1 500 "},
};

TEST_EACH(values_get_their_type_and_misuse_gets_a_500, COUNT_OF(exchanges)) {
    START(init);
    ferry_client *client = ferry_client_connect("http");
    ferry_client_send(client, text_from(exchanges[_i].request));
    expect_answer(client, exchanges[_i].answer);
}
END_TEST

TEST(an_event_stream_that_cannot_subscribe_is_cut_short) {
    START(init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, HEAD("GET /misuse/events", ""));
    ferry_str answer = ferry_client_take(client);
    ck_assert(ferry_client_sees_end(client) && !memmem(answer.ptr, answer.len, "\n0\r\n", 4));
}
END_TEST

TEST(asking_for_a_value_again_takes_no_more_memory) {
    START(init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, HEAD("PUT /upload/%61+b?q=%61+b", "Content-Length: 1001\r\n") "!");
    size_t held = buffer_total();
    for (int i = 0; i < 999; i++) SEND(client, "!");
    ck_assert_uint_eq(buffer_total(), held);
    SEND(client, "!");
    expect_answer(client, "HTTP/1.1 200 ");
}
END_TEST

TEST_EACH(an_upload_is_refused_if_a_reload_changes_how_its_route_takes_it, 2) {
    uploads_stream = _i;
    START(init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, HEAD("PUT /upload/a+b?q=a+b", "Content-Length: 2\r\n") "!");
    uploads_stream = !uploads_stream;
    ck_assert_int_eq(ferry_harness_reload(init, false), 0);
    SEND(client, "!");
    expect_answer(client, "HTTP/1.1 503 ");
}
END_TEST

TEST(a_head_is_not_late_while_the_server_is_not_reading) {
    START(init, "idle_timeout=1h");
    ferry_client *client = ferry_client_connect("fronted");
    SEND(client, "GET /tar");
    ferry_pause(opened);
    ferry_harness_advance(100000);
    ferry_resume(opened);
    SEND(client, "get?again HTTP/1.1\r\nHost: a\r\n\r\n");
    expect_answer(client, "\r\n\r\n/target?again");
}
END_TEST

TEST(a_websocket_sends_either_kind_and_leaves_a_topic) {
    START(init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, UPGRADE("/socket"));
    expect_answer(client, "HTTP/1.1 101 ");
    ck_assert_int_eq(ferry_websocket_send(opened, FERRY_BINARY, FERRY_STR("\xff")), 0);
    ck_assert_int_eq(ferry_websocket_send(opened, FERRY_STRING, FERRY_STR("\xff")), FERRY_EINVAL);
    ck_assert_int_eq(ferry_websocket_send(opened, FERRY_INT, FERRY_STR("1")), FERRY_EINVAL);
    ck_assert_int_eq(ferry_websocket_send(opened, FERRY_STRING, FERRY_STR("t")), 0);
    ASSERT_TAKES(client, "\x82\1\xff\x81\1t");

    ferry_websocket_subscribe(opened, FERRY_STR("topic"));
    ferry_publish(FERRY_STR("topic"), packed_int(7));
    ASSERT_TAKES(client, "\x82\1\7");
    ferry_websocket_unsubscribe(opened, FERRY_STR("topic"));
    ferry_publish(FERRY_STR("topic"), packed_int(7));
    ASSERT_TAKES(client, "");
    ferry_websocket_close(opened, 1000, NULL);
    ck_assert_int_eq(ferry_websocket_send(opened, FERRY_STRING, FERRY_STR("t")), FERRY_ECLOSED);
}
END_TEST
