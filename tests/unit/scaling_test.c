/* Cost grows in step with size. Each case runs at two sizes, STEP apart. Quadratic work would cost
 * STEP times as much for each unit at the larger one, and caches explain less than MARGIN. */
#include "shared/base/buffer.h"
#include "support.h"

#include <endian.h>
#include <sys/param.h>
#include <time.h>

enum { STEP = 32, MARGIN = 6, SAMPLES = 5 };

typedef void work_fn(const void *arg, size_t count);

static size_t name_count; /* of routes and methods that the module registers */
static size_t heard;

/* Valid until the next call. */
static const char *numbered(const char *before, size_t number, const char *after) {
    static char text[64];
    snprintf(text, sizeof text, "%s%zu%s", before, number, after);
    return text;
}

static int look_everywhere(ferry_call *call) {
    size_t seen = ferry_http_query(call, "q").len + ferry_http_form(call, "q").len +
                  ferry_http_cookie(call, "q").len + ferry_http_header(call, "q").len +
                  ferry_http_param(call, "rest").len;
    ferry_str name, value;
    for (size_t cursor = 0; ferry_http_next_header(call, &cursor, &name, &value);) seen++;
    return ferry_append(ferry_reply(call), seen ? FERRY_STR("looked") : FERRY_STR(""));
}

static int copy(ferry_call *call) {
    ferry_copy(ferry_reply(call), ferry_args(call));
    return ferry_end(ferry_args(call));
}

static int copy_later(ferry_call *call) {
    return ferry_await(call, ferry_sleep(1000), NULL, NULL);
}

static ferry_ctx *holder;

static int holder_open(ferry_ctx *ctx) {
    holder = ctx;
    return 0;
}

static int holder_timer(ferry_ctx *ctx, uint32_t tag) {
    heard++;
    return 0;
}

static int holder_message(ferry_ctx *ctx, ferry_str topic, ferry_in *values) {
    heard++;
    return 0;
}

static int holder_gone(ferry_ctx *ctx, ferry_handle other) {
    heard++;
    return 0;
}

static int visit(ferry_call *call) {
    heard++;
    return 0;
}

static void framing_add(ferry_module *m, const char *name) {
    char handlers[64];
    snprintf(handlers, sizeof handlers, "%s bracket", name);
    ferry_pipeline(m, name, handlers);
}

static int module(ferry_module *m) {
    FERRY_HANDLER(m, "bracket", .read = bracket_read);
    ferry_framing_delimiter(m, "delimiter", FERRY_STR("----!"));
    ferry_framing_length(m, "length", &(ferry_length_field){.width = 4},
                         sizeof(ferry_length_field));
    const char *framings[] = {"lines", "delimiter", "length"};
    for (size_t i = 0; i < COUNT_OF(framings); i++) framing_add(m, framings[i]);

    ferry_route(m, "/{rest...}", look_everywhere, NULL);
    ferry_websocket_route(m, "GET /socket", "bracket");
    ferry_method(m, "copy", copy, NULL);
    ferry_method(m, "later", copy_later, NULL);
    ferry_blocking_method(m, "task", copy, NULL);
    for (size_t i = 0; i < name_count; i++) {
        ferry_route(m, numbered("GET /plain/", i, ""), look_everywhere, NULL);
        ferry_route(m, numbered("GET /items/", i, "/{id}"), look_everywhere, NULL);
        ferry_method(m, numbered("method", i, ""), copy, NULL);
    }

    FERRY_HANDLER(m, "holder", .open = holder_open, .timer = holder_timer,
                  .message = holder_message, .gone = holder_gone);
    ferry_pipeline(m, "holder", "holder");
    FERRY_ACTOR(m, "actor", 0, .gone = holder_gone);
    ferry_task(m, "visit", visit, NULL);
    return ferry_module_init(m); /* kv */
}

/* This thread's own time, which other processes touch only through the caches. */
static double work_cost(work_fn *work, const void *arg, size_t count) {
    name_count = heard = 0;
    START(module, "max_head=96KiB", "max_depth=1000", "max_calls=100000", "task_queue=32768",
          "max_fragments=1000000", "settings.max_subscriptions=100000", "log_level=error");
    struct timespec from, to;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    work(arg, count);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    ferry_harness_stop();
    return ((double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec)) /
           (double)count;
}

static double least_cost(work_fn *work, const void *arg, size_t count, double enough) {
    double least = work_cost(work, arg, count);
    for (int i = 1; i < SAMPLES && least > enough; i++) {
        double cost = work_cost(work, arg, count);
        least = MIN(least, cost);
    }
    return least;
}

/* How many times more a unit costs among `count` of them than among STEP times fewer. */
static double growth(work_fn *work, const void *arg, size_t count) {
    double small = least_cost(work, arg, count / STEP, 0);
    return least_cost(work, arg, count, small * MARGIN) / small;
}

#define ASSERT_LINEAR(work, arg, count)                                                            \
    do {                                                                                           \
        double factor = growth(work, arg, count);                                                  \
        ck_assert_msg(factor <= MARGIN, "each unit costs %.1f times as much", factor);             \
    } while (0)

/* Input is `front`, the count if the protocol states it, `middle`, the units, and `back`. */
typedef struct shape {
    const char *pipeline;
    ferry_str front;
    enum { UNSTATED, DECIMAL, BINARY } stated;
    ferry_str middle, unit, back, answer;
    size_t count;
} shape;

typedef struct delivery {
    const shape *shape;
    size_t piece;
} delivery;

static void put(buffer *b, ferry_str bytes) {
    MUST(buffer_append(b, bytes.ptr, bytes.len) == 0);
}

static void deliver(const void *arg, size_t count) {
    const delivery *d = arg;
    const shape *s = d->shape;
    buffer input = {0};
    uint32_t binary = htobe32((uint32_t)count);
    put(&input, s->front);
    if (s->stated == DECIMAL) put(&input, text_from(numbered("", count, "")));
    if (s->stated == BINARY) put(&input, (ferry_str){(const char *)&binary, sizeof binary});
    put(&input, s->middle);
    for (size_t i = 0; i < count; i++) put(&input, s->unit);
    put(&input, s->back);

    ferry_client *client = ferry_client_connect(s->pipeline);
    while (buffer_length(&input)) {
        size_t length = MIN(d->piece, buffer_length(&input));
        ferry_client_send(client, (ferry_str){buffer_bytes(&input).ptr, length});
        buffer_consume(&input, length);
    }
    ferry_harness_advance(2000);
    ferry_str output = ferry_client_take(client);
    REQUIRE(output.len >= s->answer.len && !ferry_client_sees_end(client));
    ASSERT_BYTES(text_after(output, output.len - s->answer.len), s->answer);
}

#define S(literal)                                                                                 \
    { literal, sizeof(literal) - 1 }
#define NONE UNSTATED, S("")
#define VERSION " HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED "POST /" VERSION "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE                                                                                    \
    "GET /socket" VERSION "Upgrade: websocket\r\nConnection: Upgrade\r\n"                          \
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ZmVycnkgdGVzdCBub25jZQ==\r\n\r\n"
#define NO_MASK "\0\0\0\0"
#define LAST_FRAME "\x80\x81" NO_MASK "!"
#define CALL                                                                                       \
    "\x94\0\1\xa4"                                                                                 \
    "copy\x91"
#define TEN(text) text text text text text text text text text text

static const shape shapes[] = {
    {"lines", S(""), NONE, S("a"), S("!\n"), S("a!]"), 250000},
    {"lines", S(""), NONE, S("\n"), S("!\n"), S("[][!]"), 50000},
    {"delimiter", S(""), NONE, S("-"), S("----!"), S("-]"), 50000},
    {"length", S(""), BINARY, S(""), S("a"), S(""), S("a]"), 50000},

    {"http", S("GET /" VERSION), NONE, S("a:\r\n"), S("\r\n"), S("looked"), 20000},
    {"http", S("GET /" VERSION "a:"), NONE, S("\t"), S("\r\n\r\n"), S("looked"), 80000},
    {"http", S("GET /" VERSION "Cookie:"), NONE, S("a;"), S("\r\n\r\n"), S("looked"), 40000},
    {"http", S("GET /" VERSION "Connection:"), NONE, S(" ,"), S("\r\n\r\n"), S("looked"), 40000},
    {"http", S("GET /?"), NONE, S("%61&"), S(VERSION "\r\n"), S("looked"), 20000},
    {"http", S("GET /"), NONE, S("%61/"), S(VERSION "\r\n"), S("looked"), 20000},
    {"http", S("POST /" VERSION "Content-Length: "), DECIMAL, S("\r\n\r\n"), S("&"), S(""),
     S("looked"), 50000},
    {"http", S(CHUNKED), NONE, S("1\r\na\r\n"), S("0\r\n\r\n"), S("looked"), 20000},
    {"http", S(CHUNKED "0\r\n"), NONE, S("a:\r\n"), S("\r\n"), S("looked"), 20000},
    {"http", S(CHUNKED "0\r\na:"), NONE, S("b"), S("\r\n\r\n"), S("looked"), 80000},
    {"http", S(""), NONE, S("GET /" VERSION "\r\n"), S(""), S("looked"), 4000},

    {"http", S(UPGRADE "\1\x80" NO_MASK), NONE, S("\0\x82" NO_MASK "\xc3\xa9"), S(LAST_FRAME),
     S("\xc3\xa9!\x81\1]"), 15000},
    {"http", S(UPGRADE "\1\xff\0\0\0\0"), BINARY, S(NO_MASK), S("a"), S(LAST_FRAME), S("a!\x81\1]"),
     100000},
    {"http", S(UPGRADE), NONE, S("\x89\x80" NO_MASK), S(""), S("\x8a\0"), 15000},

    {"rpc", S(CALL "\xc6"), BINARY, S(""), S("a"), S(""), S("aa"), 50000},
    {"rpc", S(CALL "\xdd"), BINARY, S(""), S("\1"), S(""), S("\1\1"), 50000},
    {"rpc", S(CALL "\xdf"), BINARY, S(""), S("\xa1k\x91\x80"), S(""), S("k\x91\x80"), 20000},
    {"rpc", S(CALL "\xdd"), BINARY, S(""), S(TEN(TEN("\x91")) "\1"), S(""), S("\x91\1"), 1000},
    {"rpc", S(CALL), NONE, S("\x91"), S("\1"), S("deeper than max_depth\xc0"), 50000},
    {"rpc", S(""), NONE, S(CALL "\7"), S(""), S("\xc0\7"), 10000},
    {"rpc", S(""), NONE, S("\x94\0\1\xa5later\x90"), S(""), S("\xc0\xc0"), 10000},
    {"rpc", S(""), NONE, S("\x94\0\1\xa4task\x91\7"), S(""), S("\xc0\7"), 10000},

    {"kv", S("*2\r\n$4\r\nECHO\r\n$"), DECIMAL, S("\r\n"), S("a"), S("\r\n"), S("a\r\n"), 50000},
    {"kv", S("*"), DECIMAL, S("\r\n"), S("$3\r\ndel\r\n"), S(""), S(":0\r\n"), 16000},
    {"kv", S("ECHO "), NONE, S("a"), S("\r\n"), S("a\r\n"), 64000},
    {"kv", S(""), NONE, S("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"), S(""), S("$-1\r\n"), 5000},
};

TEST_EACH(input_in_one_piece, COUNT_OF(shapes)) {
    ASSERT_LINEAR(deliver, (&(delivery){&shapes[_i], SIZE_MAX}), shapes[_i].count);
}
END_TEST

TEST_EACH(input_a_byte_at_a_time, COUNT_OF(shapes)) {
    ASSERT_LINEAR(deliver, (&(delivery){&shapes[_i], 1}), shapes[_i].count);
}
END_TEST

static void use_names(const void *arg, size_t count) {
    name_count = count;
    REQUIRE(!ferry_harness_reload(module, false));
    ferry_client *web = ferry_client_connect("http"), *rpc = ferry_client_connect("rpc");
    for (size_t i = 0; i < count; i++) {
        ferry_client_send(web, text_from(numbered("GET /plain/", i, VERSION "\r\n")));
        ferry_client_send(web, text_from(numbered("GET /items/", i, "/7" VERSION "\r\n")));
        REQUIRE(ferry_get_i64(ferry_client_call(rpc, numbered("method", i, ""), packed_int(7))));
    }
    REQUIRE(!ferry_client_sees_end(web));
}

static ferry_str topic_at(size_t index) {
    return text_from(numbered("topic", index, ""));
}

static void move_and_wait(size_t events) {
    REQUIRE(!ferry_harness_reload(module, false));
    ferry_harness_advance(100000);
    REQUIRE(heard == events);
}

static void hold_timers(const void *arg, size_t count) {
    ferry_client_connect("holder");
    for (uint32_t i = 0; i < 2 * count; i++) ferry_timer_start(holder, i % count, 1 + i % 999, 0);
    for (uint32_t i = 0; i < count; i += 2) ferry_timer_stop(holder, i);
    move_and_wait(count / 2);
}

/* A handler that restarts its timer for each message must not pay for its subscriptions. */
static void hold_subscriptions(const void *arg, size_t count) {
    ferry_client_connect("holder");
    for (size_t i = 0; i < count; i++) {
        ferry_subscribe(holder, topic_at(i));
        ferry_timer_start(holder, 0, 1, 0);
        ferry_timer_stop(holder, 0);
    }
    for (size_t i = 0; i < count; i += 2) ferry_unsubscribe(holder, topic_at(i));
    for (size_t i = 0; i < count; i++) ferry_publish(topic_at(i), NULL);
    move_and_wait(count / 2);
}

/* Nothing has these handles, so each watch is soon told. */
static void hold_watches(const void *arg, size_t count) {
    ferry_client_connect("holder");
    for (size_t i = 0; i < count; i++) ferry_watch(holder, ferry_handle_of(holder) + 1 + i);
    move_and_wait(count);
}

static void visit_actors(const void *arg, size_t count) {
    for (size_t i = 0; i < count; i++) ferry_actor_tell("actor", topic_at(i), "visit", NULL);
    move_and_wait(count);
}

static void use_keys_and_channels(const void *arg, size_t count) {
    ferry_client *client = ferry_client_connect("kv");
    for (size_t i = 0; i < count; i++)
        ferry_client_send(client, text_from(numbered("SET key", i, " value EX 5\n")));
    for (size_t i = 0; i < count; i++)
        ferry_client_send(client, text_from(numbered("SUBSCRIBE channel", i, "\n")));
    move_and_wait(0);
    SEND(client, "UNSUBSCRIBE\n");
    ferry_str output = ferry_client_take(client);
    ASSERT_BYTES(text_after(output, output.len - 4), FERRY_STR(":0\r\n"));
}

static const struct {
    work_fn *work;
    size_t count;
} crowds[] = {{use_names, 3200},    {hold_timers, 25600}, {hold_subscriptions, 12800},
              {hold_watches, 3200}, {visit_actors, 6400}, {use_keys_and_channels, 6400}};

TEST_EACH(many_things_in_one_place, COUNT_OF(crowds)) {
    ASSERT_LINEAR(crowds[_i].work, NULL, crowds[_i].count);
}
END_TEST
