/* What the unit tests share: the runner, seeded randomness, a trace of events, and shorthands for
 * the harness. Each test runs in a process of its own, so its globals start afresh. */
#pragma once

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <check.h>
#include <errno.h>
#include <ferry_harness.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma weak ferry_harness_stop /* for programs that do not link the harness */

static inline TCase *support_cases(void) {
    static TCase *all;
    if (!all) all = tcase_create("all");
    return all;
}

/* Defines a test and registers it. TEST_EACH runs it for each `_i` below `count`. */
#define TEST_EACH(name, count)                                                                     \
    static const TTest *name;                                                                      \
    __attribute__((constructor)) static void name##_register(void) {                               \
        tcase_add_loop_test(support_cases(), name, 0, (int)(count));                               \
    }                                                                                              \
    START_TEST(name)
#define TEST(name) TEST_EACH(name, 1)

/* Runs the two functions around each of the file's tests. */
#define FIXTURE(setup, teardown)                                                                   \
    __attribute__((constructor)) static void setup##_register(void) {                              \
        tcase_add_checked_fixture(support_cases(), setup, teardown);                               \
    }

int main(void) {
    tcase_set_timeout(support_cases(), 300);
    tcase_add_checked_fixture(support_cases(), NULL, ferry_harness_stop);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, support_cases());
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* An assertion for inner loops: Check's own make a system call even when they hold. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (condition) break;                                                                      \
        ck_abort_msg("%s", #condition);                                                            \
        abort();                                                                                   \
    } while (0)

#define ASSERT_BYTES(actual, expected)                                                             \
    do {                                                                                           \
        ferry_str got_ = (actual), wanted_ = (expected);                                           \
        ck_assert_msg(text_equal(got_, wanted_), "got %zu bytes \"%.*s\", not %zu bytes \"%.*s\"", \
                      got_.len, TEXT_ARGS(got_), wanted_.len, TEXT_ARGS(wanted_));                 \
    } while (0)
#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)

static uint64_t random_state;

/* A failure names its `_i`. FERRY_TEST_SEED selects another family of sequences. */
static inline void random_seed(int index) {
    const char *family = getenv("FERRY_TEST_SEED");
    random_state = (family ? strtoull(family, NULL, 10) << 32 : 0) + (uint64_t)index;
}

static inline uint64_t random_bits(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline size_t random_below(size_t limit) {
    return limit ? random_bits() % limit : 0;
}

/* A number of up to `bits` bits, with each width as likely as any other. */
static inline uint64_t random_scaled(unsigned bits) {
    unsigned width = 1 + (unsigned)random_below(bits);
    return random_bits() >> (64 - width);
}

static char trace_text[8192];

/* Records an event. ASSERT_TRACE compares those since the last one, with spaces between them. */
__attribute__((format(printf, 1, 2))) static inline void trace(const char *format, ...) {
    size_t used = strlen(trace_text);
    if (used && used + 1 < sizeof trace_text) trace_text[used++] = ' ';
    va_list args;
    va_start(args, format);
    vsnprintf(trace_text + used, sizeof trace_text - used, format, args);
    va_end(args);
}

#define ASSERT_TRACE(expected)                                                                     \
    do {                                                                                           \
        ck_assert_str_eq(trace_text, expected);                                                    \
        trace_text[0] = 0;                                                                         \
    } while (0)

/* START(init, "setting=value"...) starts the harness. */
#define START(init, ...)                                                                           \
    ck_assert_msg(ferry_harness_start(                                                             \
                      init, (const char *const[]){"log_level=info", ##__VA_ARGS__, NULL}) == 0,    \
                  "%s", ferry_harness_error())
#define SEND(client, literal) ferry_client_send(client, FERRY_STR(literal))
#define ASSERT_TAKES(client, literal) ASSERT_BYTES(ferry_client_take(client), FERRY_STR(literal))

/* That many bytes of one value, valid until the next call. */
static inline ferry_str repeated(char byte, size_t length) {
    static char *bytes;
    bytes = must_resize(bytes, length);
    return (ferry_str){memset(bytes, byte, length), length};
}

static inline ferry_out *packed_int(int64_t value) {
    ferry_out *out = ferry_pack();
    ferry_put_int(out, value);
    return out;
}

static inline int echo_read(ferry_ctx *ctx, ferry_msg *msg) {
    return ferry_write_msg(ctx, msg);
}

/* Writes each message back in brackets, which shows where it began and ended. */
static inline int bracket_read(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_write(ctx, FERRY_STR("["));
    ferry_write_msg(ctx, msg);
    return ferry_write(ctx, FERRY_STR("]"));
}
