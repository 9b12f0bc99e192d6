/* HTTP and WebSocket in the harness, on the system tests' module: cuts, moves and deadlines. */
#include "shared/base/buffer.h"
#include "tests/unit/support.h"
#include "worker/protocols/websocket/utf8.h"

#define LINE(start) start " HTTP/1.1\r\nHost: a\r\n"
#define UPGRADE(path)                                                                              \
    LINE("GET " path)                                                                              \
    "Upgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Version: "                         \
    "13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define CASE(sent, ending)                                                                         \
    {                                                                                              \
        {sent, sizeof(sent) - 1}, {                                                                \
            ending, sizeof(ending) - 1                                                             \
        }                                                                                          \
    }

/* What a client sends, and how the server's output must end. */
static const struct {
    ferry_str sent, ending;
} conversations[] = {
    CASE("\r\n" LINE("GET /users/a%20b?q=1") "X-Each:\tlonger than a word \r\n\r\n",
         "each=longer than a word\n"),
    CASE(LINE("POST /echo") "Content-Length: 3\r\n\r\none" LINE(
             "POST /blocking-echo") "Content-Length: 3\r\n\r\ntwo",
         "\r\n\r\ntwo"),
    CASE(LINE("POST /echo") CHUNKED "2;a=\"b\"\r\nhe\r\n00A\r\nllo, world\r\n0\r\nSum: 1\r\n\r\n",
         "\r\n\r\nhello, world"),
    CASE(LINE("POST /private/x") "Authorization: ada\r\nExpect: 100-continue\r\n" CHUNKED
                                 "1\r\n!\r\n0\r\n\r\n",
         "user=ada\npeer=127.0.0.1\nbody=!\nrole=io\n"),
    CASE(LINE("POST /private/echo") "Content-Length: 4\r\n\r\nlost" LINE("GET /word/next") "\r\n",
         "\r\n\r\nnext"),
    CASE(LINE("PUT /upload?rest=1") "Content-Length: 4\r\n\r\n\0\1\2\3" LINE("PUT /upload") CHUNKED
         "2\r\n\0\1\r\n1\r\n\2\r\n0\r\n\r\n",
         "\r\n\r\n3"),
    CASE(LINE("GET /download/3") "\r\nGET /download/2 HTTP/1.0\r\n\r\n",
         "Connection: close\r\n\r\n\0\1"),
    CASE(LINE("POST /echo") "Content-Length: 1\r\n" CHUNKED,
         "the length of the body is ambiguous\n"),
    CASE(LINE("POST /echo") CHUNKED "1\r\nab\r\n", "the chunks are malformed\n"),
    CASE(LINE("GET /echo") "A: b\n\n", "a header line is malformed\n"),
    CASE(UPGRADE("/socket/echo") "\x82\xfe\0\3\1\2\3\4```"
                                 "\x01\x82\1\2\3\4`\xc1"
                                 "\x89\x81\1\2\3\4q"
                                 "\x80\x86\1\2\3\4\xa8````c"
                                 "\x88\x82\0\0\0\0\x03\xe8",
         "\x82\3abc"
         "\x8a\1p"
         "\x81\x08"
         "a\xc3\xa9"
         "bcdaa"
         "\x88\2\x03\xe8"),
    CASE(UPGRADE("/socket/ask/yes") "\x81\x84\0\0\0\0junk"
                                    "\x81\x83\0\0\0\0\xf4\x90\x80",
         "\x81\7invalid\x88\x17\x03\xefthe text is not UTF-8"),
};

/* Sends the first `cut` bytes and then pieces of `step`, and returns the output without its dates.
 */
static buffer converse(const char *pipeline, ferry_str sent, size_t cut, size_t step, bool reload) {
    buffer heard = {0};
    ferry_client *client = ferry_client_connect(pipeline);
    for (size_t size = cut; sent.len; size = step) {
        if (size > sent.len) size = sent.len;
        ferry_client_send(client, (ferry_str){sent.ptr, size});
        sent = text_after(sent, size);
        if (reload) REQUIRE(ferry_harness_reload(ferry_module_init, false) == 0);
        ferry_harness_advance(2);
    }
    ferry_str output = ferry_client_take(client);
    REQUIRE(buffer_append(&heard, output.ptr, output.len) == 0);
    for (char *date; heard.data && (date = memmem(heard.data, output.len, "Date: ", 6));)
        memset(date, '-', 35);
    ferry_client_reset(client);
    return heard;
}

static void expect_same(buffer heard, const buffer *whole) {
    ASSERT_BYTES(buffer_bytes(&heard), buffer_bytes(whole));
    buffer_free(&heard);
}

TEST_EACH(a_cut_or_a_move_at_any_byte_changes_nothing, COUNT_OF(conversations)) {
    ferry_str sent = conversations[_i].sent, ending = conversations[_i].ending;
    START(ferry_module_init);
    buffer whole = converse("http", sent, sent.len, 0, false);
    ck_assert_uint_ge(buffer_length(&whole), ending.len);
    ASSERT_BYTES(text_after(buffer_bytes(&whole), buffer_length(&whole) - ending.len), ending);
    for (size_t cut = 1; cut < sent.len; cut++) {
        expect_same(converse("http", sent, cut, SIZE_MAX, false), &whole);
        expect_same(converse("http", sent, cut, SIZE_MAX, true), &whole);
    }
    expect_same(converse("http", sent, 1, 1, true), &whole);
    expect_same(converse("fronted", sent, 1, 1, true), &whole);
    buffer_free(&whole);
}
END_TEST

/* Whatever the bytes have become, they mean the same in one read as in many. A head that never
 * ends is refused sooner in one read, so each is given an end. */
TEST_EACH(damaged_conversations_do_not_depend_on_their_reads, COUNT_OF(conversations)) {
    static const char marks[] = "\r\n \t:;,%/.0a\x80\xff";
    ferry_str sound = conversations[_i].sent;
    char bytes[512];
    START(ferry_module_init, "log_level=error");
    random_seed(_i);
    for (int round = 0; round < 400; round++) {
        memcpy(mempcpy(bytes, sound.ptr, sound.len), "\n\n\n", 4);
        bytes[random_below(sound.len)] = marks[random_below(sizeof marks)];
        ferry_str sent = {bytes, sound.len + 3};
        buffer whole = converse("http", sent, sent.len, 0, false);
        expect_same(converse("http", sent, 1, 1 + random_below(20), false), &whole);
        buffer_free(&whole);
    }
}
END_TEST

static bool takes(ferry_client *client, const char *part) {
    ferry_str output = ferry_client_take(client);
    return memmem(output.ptr, output.len, part, strlen(part));
}

TEST(a_head_has_30_seconds_from_its_first_byte_wherever_it_moves) {
    START(ferry_module_init);
    ferry_client *client = ferry_client_connect("http");
    ferry_harness_advance(60000);
    SEND(client, "GET /echo");
    ferry_harness_advance(29000);
    ck_assert_int_eq(ferry_harness_reload(ferry_module_init, false), 0);
    SEND(client, " HTTP/1.1\r\n");
    ferry_harness_advance(999);
    ASSERT_TAKES(client, "");
    ferry_harness_advance(1);
    ck_assert(takes(client, "HTTP/1.1 408 ") && ferry_client_sees_end(client));
}
END_TEST

TEST(after_75_silent_seconds_only_websockets_and_event_streams_are_open) {
    START(ferry_module_init, "ping_interval=0");
    ferry_client *idle = ferry_client_connect("http"), *stalled = ferry_client_connect("http"),
                 *events = ferry_client_connect("http"), *socket = ferry_client_connect("http");
    SEND(idle, LINE("GET /echo"));
    SEND(idle, "\r\n");
    SEND(stalled, LINE("POST /echo") "Content-Length: 2\r\n\r\n.");
    SEND(events, LINE("GET /stream/a") "\r\n");
    SEND(socket, UPGRADE("/socket"));
    ferry_harness_advance(74999);
    ck_assert(!ferry_client_sees_end(idle) && !ferry_client_sees_end(stalled));
    ferry_harness_advance(1);
    ck_assert(ferry_client_sees_end(idle) && !takes(idle, "408"));
    ck_assert(ferry_client_sees_end(stalled) && takes(stalled, "HTTP/1.1 408 "));
    ferry_harness_advance(600000);
    ck_assert(!ferry_client_sees_end(socket) && !ferry_client_sees_end(events));
    ck_assert(takes(events, "3\r\n:\n\n\r\n"));
}
END_TEST

TEST(a_websocket_lives_for_as_long_as_it_answers_pings) {
    START(ferry_module_init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, UPGRADE("/socket"));
    ck_assert(takes(client, "HTTP/1.1 101 "));
    for (int round = 0; round < 3; round++) {
        if (round) SEND(client, "\x8a\x80mask");
        ck_assert_int_eq(ferry_harness_reload(ferry_module_init, false), 0);
        ferry_harness_advance(60000);
        ASSERT_TAKES(client, "\x89\0");
    }
    ferry_harness_advance(30000);
    ck_assert(takes(client, "no answer to a ping") && ferry_client_sees_end(client));
}
END_TEST

TEST(a_stream_stops_at_the_high_water_mark) {
    START(ferry_module_init);
    ferry_client *client = ferry_client_connect("http");
    ferry_client_allow(client, 0);
    size_t before = buffer_total();
    SEND(client, LINE("GET /download/9000000000") "\r\n");
    ck_assert_uint_le(buffer_total() - before, 1 << 20);
    ferry_client_allow(client, 3000000);
    ck_assert_uint_eq(ferry_client_take(client).len, 3000000);
}
END_TEST

static int nothing_init(ferry_module *m) {
    return 0;
}

TEST(no_connection_is_left_mute_by_code_that_drops_its_handler) {
    START(ferry_module_init);
    ferry_client *socket = ferry_client_connect("http"), *upload = ferry_client_connect("http"),
                 *post = ferry_client_connect("http");
    SEND(socket, UPGRADE("/socket/echo"));
    SEND(upload, LINE("PUT /upload") "Content-Length: 1\r\n\r\n");
    SEND(post, LINE("POST /echo") "Content-Length: 1\r\n\r\n");
    ck_assert_int_eq(ferry_harness_reload(nothing_init, true), 0);
    SEND(post, "!");
    ck_assert(takes(socket, "dropped the handler") && ferry_client_is_closed(upload));
    ck_assert(takes(post, "HTTP/1.1 404 "));
}
END_TEST

static int refuse(ferry_call *call) {
    return 0;
}

static int guarded_init(ferry_module *m) {
    ferry_module_init(m);
    return ferry_guard(m, "/echo", refuse, NULL);
}

TEST(a_request_that_moves_cannot_skip_a_new_guard) {
    START(ferry_module_init);
    ferry_client *covered = ferry_client_connect("http"), *other = ferry_client_connect("http");
    SEND(covered, LINE("POST /echo") "Content-Length: 1\r\n\r\n");
    SEND(other, LINE("POST /private/echo") "Authorization: a\r\nContent-Length: 1\r\n\r\n");
    ck_assert_int_eq(ferry_harness_reload(guarded_init, false), 0);
    SEND(covered, "!");
    SEND(other, "!");
    ck_assert(takes(covered, "HTTP/1.1 503 ") && takes(other, "HTTP/1.1 200 "));
}
END_TEST

TEST(line_breaks_alone_do_not_keep_a_connection_open) {
    START(ferry_module_init);
    ferry_client *client = ferry_client_connect("http");
    for (int i = 0; i < 5; i++) SEND(client, "\r\n");
    ck_assert(takes(client, "HTTP/1.1 400 ") && ferry_client_sees_end(client));
}
END_TEST

TEST(expectations_are_a_list) {
    START(ferry_module_init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, LINE("POST /echo") "Expect:\r\nExpect: 100-continue, 100-Continue\r\n" CHUNKED);
    ASSERT_TAKES(client, "HTTP/1.1 100 Continue\r\n\r\n");
}
END_TEST

static ferry_handle stream_handle;

static int stream_with_handle(ferry_call *call) {
    ferry_ctx *ctx = ferry_http_stream(call, "silent", -1);
    stream_handle = ferry_handle_of(ctx);
    return ferry_http_end(ctx);
}

static int handle_init(ferry_module *m) {
    FERRY_HANDLER(m, "silent", .read = NULL);
    return ferry_route(m, "/", stream_with_handle, NULL);
}

TEST(a_streams_handle_ends_with_the_stream) {
    START(handle_init);
    ferry_client *client = ferry_client_connect("http");
    SEND(client, LINE("GET /") "\r\n");
    ck_assert(takes(client, "\r\n0\r\n\r\n") && ferry_client_sees_end(client));
    ck_assert(stream_handle && !ferry_handle_is_alive(stream_handle));
}
END_TEST

static int say_id(ferry_call *call) {
    ferry_append(ferry_reply(call), ferry_cstr(ferry_call_arg(call)));
    return ferry_append(ferry_reply(call), ferry_http_param(call, "id"));
}

static char many_patterns[1000][24];

static int many_init(ferry_module *m) {
    for (size_t i = 0; i < COUNT_OF(many_patterns); i++) {
        snprintf(many_patterns[i], sizeof *many_patterns, "/%zu/{id}/%zu", i % 37, i);
        ferry_route(m, many_patterns[i], say_id, many_patterns[i]);
    }
    return 0;
}

TEST(each_of_a_thousand_routes_gets_its_own_requests) {
    START(many_init);
    ferry_client *client = ferry_client_connect("http");
    for (size_t i = 0; i < COUNT_OF(many_patterns); i++) {
        char text[64];
        snprintf(text, sizeof text, LINE("GET /%zu/x/%zu") "\r\n", i % 37, i);
        ferry_client_send(client, text_from(text));
        snprintf(text, sizeof text, "\r\n\r\n%.23sx", many_patterns[i]);
        REQUIRE(takes(client, text));
    }
}
END_TEST

static const char *const bad_patterns[][2] = {
    {"", "a pattern is a path"},
    {"GET", "a pattern is a path"},
    {"GET users", "a pattern is a path"},
    {"get /", "in capitals"},
    {"/a/*", "written {name...}"},
    {"/a?b=1", "the query"},
    {"/{a}.txt", "a whole segment"},
    {"/{}", "a plain name"},
    {"/{a...}/b", "must come last"},
    {"/{a}/{a...}", "the same name"},
    {"GET /taken/{a}", "already registered"},
    {"GET /taken/{b}", "the same requests as route \"GET /taken/{a}\""},
    {"GET /socket", "register the handler first"},
};
static const char *bad_pattern;

static int bad_init(ferry_module *m) {
    ferry_route(m, "GET /taken/{a}", say_id, NULL);
    if (strstr(bad_pattern, "socket")) return ferry_websocket_route(m, bad_pattern, "missing");
    return ferry_blocking_route(m, bad_pattern, say_id, NULL);
}

TEST_EACH(a_bad_route_fails_the_registration_with_its_reason, COUNT_OF(bad_patterns)) {
    bad_pattern = bad_patterns[_i][0];
    ck_assert_int_ne(ferry_harness_start(bad_init, NULL), 0);
    ASSERT_HAS(ferry_harness_error(), bad_patterns[_i][1]);
}
END_TEST

TEST(a_bad_byte_is_found_at_every_place_in_a_run_of_ascii) {
    char text[100];
    for (size_t at = 0; at < sizeof text; at++) {
        memset(text, 'a', sizeof text);
        text[at] = (char)0x80;
        REQUIRE(utf8_sound_length((ferry_str){text, sizeof text}) == at);
    }
}
END_TEST
