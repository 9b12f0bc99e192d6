/* Messages that are published together are delivered together, and nobody can tell. */
#include "tests/unit/support.h"

static int join(ferry_ctx *ctx) {
    return ferry_subscribe(ctx, FERRY_STR("t"));
}

/* Publishes each byte as a message of its own. */
static int spread(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_str bytes = ferry_msg_bytes(msg);
    for (size_t i = 0; i < bytes.len; i++) {
        ferry_out *value = ferry_pack();
        ferry_put_str(value, (ferry_str){bytes.ptr + i, 1});
        ck_assert_int_eq(ferry_publish(FERRY_STR("t"), value), 0);
    }
    return 0;
}

static int encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    ck_assert_uint_eq(ferry_out_bytes(wire).len, 0);
    ferry_str text = ferry_get_str(values);
    ferry_append(wire, text);
    return text.ptr[0] == '!' ? FERRY_EARGS : 0;
}

static int hear_until_c(ferry_ctx *ctx, ferry_str topic, ferry_in *values) {
    ferry_str text = ferry_get_str(values);
    if (text.ptr[0] == 'c') ferry_unsubscribe(ctx, topic);
    return ferry_write(ctx, text);
}

static int shrug(ferry_ctx *ctx, int code, const char *cause) {
    return ferry_write(ctx, FERRY_STR("?"));
}

static int init(ferry_module *m) {
    ferry_length_field length = {.width = 1, .prepend = true};
    ferry_framing_length(m, "length", &length, sizeof length);
    FERRY_HANDLER(m, "plain", .open = join, .read = spread, .encode = encode);
    FERRY_HANDLER(m, "tolerant", .open = join, .encode = encode, .error = shrug);
    FERRY_HANDLER(m, "fickle", .open = join, .message = hear_until_c);
    ferry_pipeline(m, "plain", "plain");
    ferry_pipeline(m, "tolerant", "tolerant");
    ferry_pipeline(m, "fickle", "fickle");
    return ferry_pipeline(m, "framed", "length plain");
}

TEST(each_kind_of_subscriber_gets_a_burst_message_by_message) {
    START(init, "max_message=1000");
    ferry_client *plain = ferry_client_connect("plain"), *framed = ferry_client_connect("framed");
    ferry_client *fickle = ferry_client_connect("fickle");
    ferry_client_send(plain, FERRY_STR("abcd"));
    ASSERT_BYTES(ferry_client_take(plain), FERRY_STR("abcd"));
    ASSERT_BYTES(ferry_client_take(framed), FERRY_STR("\1a\1b\1c\1d"));
    ASSERT_BYTES(ferry_client_take(fickle), FERRY_STR("abc"));
}

TEST(a_message_that_cannot_be_encoded_fails_in_its_place) {
    START(init, "max_message=1000");
    ferry_client *plain = ferry_client_connect("plain");
    ferry_client *tolerant = ferry_client_connect("tolerant");
    ferry_client_send(plain, FERRY_STR("a!b"));
    ASSERT_BYTES(ferry_client_take(tolerant), FERRY_STR("a?b"));
    ASSERT_BYTES(ferry_client_take(plain), FERRY_STR("a"));
    ck_assert(ferry_client_sees_end(plain));
}
