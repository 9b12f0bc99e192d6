/* The log: its time stamp, its escaping, and its limits. The test supplies the clock. */
#include "shared/log/line.h"
#include "shared/log/log.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

static struct timespec time_now;
static int log_pipe[2];

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    *now = time_now;
    return 0;
}

static void capture(void) {
    REQUIRE(!pipe2(log_pipe, O_NONBLOCK) && dup2(log_pipe[1], STDERR_FILENO) >= 0);
    log_start("io", FERRY_INFO);
}

static const char *logged(void) {
    static char text[4 * PIPE_BUF];
    ssize_t length = read(log_pipe[0], text, sizeof text - 1);
    text[length < 0 ? 0 : length] = 0;
    return text;
}

TEST(the_stamp_agrees_with_gmtime_on_every_day_until_2110) {
    capture();
    random_seed(0);
    for (time_t day = 0; day < 140 * 365; day++) {
        time_now = (struct timespec){day * 86400 + (time_t)random_below(86400), 7999999};
        char expected[64];
        size_t length =
            strftime(expected, sizeof expected, "%FT%T.007Z warn  io[", gmtime(&time_now.tv_sec));
        log_warn("x");
        REQUIRE(!strncmp(logged(), expected, length));
    }
}

TEST(controls_and_broken_text_are_escaped) {
    capture();
    ferry_log_str(FERRY_INFO,
                  FERRY_STR("\n\r\0\x1b\x7f \xc2\x9b \xff \xc0\x80 \xed\xa0\x80 %s \xe2\x82"));
    ck_assert_str_eq(
        strstr(logged(), "]: "),
        "]: \\x0a\\x0d\\x00\\x1b\\x7f \\xc2\\x9b \\xff \\xc0\\x80 \\xed\\xa0\\x80 %s \\xe2\\x82\n");
    log_info("%s", "é€😀");
    ck_assert_str_eq(strstr(logged(), "]: "), "]: é€😀\n");
}

TEST_EACH(a_long_text_is_cut_to_one_whole_line, 2) {
    capture();
    ferry_log_str(FERRY_ERROR, repeated(_i ? '\n' : 'x', 100000));
    const char *line = logged();
    ck_assert(strlen(line) > PIPE_BUF - 16 && strlen(line) <= PIPE_BUF);
    ck_assert_str_eq(strchr(line, '\n'), "\n");
}

TEST(lines_below_the_threshold_are_dropped_and_errno_is_kept) {
    capture();
    log_at(FERRY_DEBUG, "x");
    ck_assert_str_eq(logged(), "");
    close(STDERR_FILENO);
    errno = EDOM;
    log_error("x");
    REQUIRE(errno == EDOM);
}

TEST(a_repeated_line_is_counted_after_the_first_few) {
    capture();
    for (int i = 0; i <= 100; i++) {
        time_now.tv_sec = i == 100 ? 60 : 0;
        log_limited(FERRY_WARN, "again");
        const char *text = logged();
        if (i == 100) ASSERT_HAS(text, "left out 95 lines");
        ck_assert((strstr(text, "again") != NULL) == (i < 5 || i == 100));
    }
}

static counters totals;

static void capture_with(log_format format, uint64_t rate) {
    capture();
    log_configure("io", &(config){.log_format = format, .log_rate = rate}, &totals);
}

TEST(json_escapes_what_a_parser_or_a_terminal_would_trip_on) {
    capture_with(LOG_FORMAT_JSON, 0);
    ferry_log_str(FERRY_INFO, FERRY_STR("\"\\\n\0\x7f \xc2\x9b \xff é"));
    ck_assert_str_eq(strstr(logged(), "\"message\""),
                     "\"message\":\"\\\"\\\\\\u000a\\u0000\\u007f \\u009b \\ufffd é\"}\n");
}

TEST_EACH(a_long_json_line_is_cut_between_characters, 3) {
    capture_with(LOG_FORMAT_JSON, 0);
    ferry_log_str(FERRY_INFO, repeated("x\"\n"[_i], 100000));
    const char *line = logged(), *end = (const char *[]){"x\"}\n", "\\\"\"}\n", "\\u000a\"}\n"}[_i];
    ck_assert(strlen(line) > PIPE_BUF - 16 && strlen(line) <= PIPE_BUF);
    ck_assert_str_eq(line + strlen(line) - strlen(end), end);
}

TEST(log_rate_holds_modules_alone_and_starts_afresh_each_second) {
    capture_with(LOG_FORMAT_TEXT, 2);
    for (time_now.tv_sec = 1; time_now.tv_sec <= 2; time_now.tv_sec++) {
        for (int i = 0; i < 10; i++) {
            ferry_log(FERRY_INFO, "chatter");
            const char *text = logged();
            ck_assert(i < 2    ? !!strstr(text, "chatter")
                      : i == 2 ? !!strstr(text, "log_rate")
                               : !*text);
        }
        log_info("the host");
        ASSERT_HAS(logged(), "the host");
    }
    ck_assert_uint_eq(totals.value[COUNTER_log_lines_limited], 16);
}

TEST(gathered_lines_leave_whole_and_in_order_with_the_others) {
    capture();
    log_gather(FERRY_STR("one\n"));
    time_now.tv_nsec += 2000000;
    log_gather(FERRY_STR("two"));
    ck_assert_str_eq(logged(), "");
    log_warn("three");
    char *lines = must_format("1970-01-01T00:00:00.000Z info  io[%1$d]: one\\x0a\n"
                              "1970-01-01T00:00:00.002Z info  io[%1$d]: two\n"
                              "1970-01-01T00:00:00.002Z warn  io[%1$d]: three\n",
                              getpid());
    ck_assert_str_eq(logged(), lines);
    free(lines);

    for (int i = 0; i < 5; i++) log_gather(repeated('x', PIPE_BUF / 3));
    size_t written = strlen(logged()); /* two pairs, each as much as a pipe takes whole */
    log_flush();
    ck_assert_uint_eq(written, 4 * strlen(logged()));
}
