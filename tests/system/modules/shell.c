/* Pipelines whose one-line commands exercise the handler and connection API. Any other line comes
 * back after "? ". */
#include "testing.h"

#include <ctype.h>

typedef struct shell {
    uint64_t unsent; /* of a stream */
} shell;

static int upper_write(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_str text = ferry_msg_bytes(msg);
    for (size_t i = 0; i < text.len; i++) {
        char letter = (char)toupper(text.ptr[i]);
        ferry_write(ctx, (ferry_str){&letter, 1});
    }
    return 0;
}

static int shell_stream(ferry_ctx *ctx, bool writable) {
    shell *s = ferry_state(ctx);
    while (s->unsent && ferry_is_writable(ctx)) {
        size_t part = s->unsent < PATTERN_BLOCK ? s->unsent : PATTERN_BLOCK;
        s->unsent -= part;
        pattern_write(ctx, part);
    }
    return 0;
}

static int shell_resume(ferry_ctx *ctx, uint32_t tag) {
    ferry_resume(ctx);
    return line_write(ctx, "resumed");
}

static void future_log(ferry_future future, void *name) {
    int code = ferry_status(future);
    ferry_log(FERRY_INFO, "%s: %s", (const char *)name, code ? ferry_error_name(code) : "done");
}

static int shell_read(ferry_ctx *ctx, ferry_msg *line) {
    shell *s = ferry_state(ctx);
    uint64_t n;
    if (line_is(line, "blob", &n)) return pattern_write(ctx, n), 0;
    if (line_is(line, "number", &n)) return ferry_fire_object(ctx, "number", &n);
    if (line_is(line, "upper", &n)) return ferry_add_before(ctx, "upper") ? 0 : FERRY_EUNKNOWN;
    if (line_is(line, "lower", &n)) return ferry_remove(ferry_find(ctx, "upper"));
    if (line_is(line, "fail", &n)) return ferry_fire_error(ctx, FERRY_EPROTOCOL, "as asked"), 0;
    if (line_is(line, "crash", &n)) return fault_segv(), 0;
    if (line_is(line, "close", &n)) return ferry_close(ctx), 0;
    if (line_is(line, "abort", &n)) return ferry_abort(ctx), 0;
    if (line_is(line, "shutdown", &n)) return ferry_shutdown(ctx), 0;
    if (line_is(line, "idle", &n)) return ferry_set_idle_timeout(ctx, n), 0;
    if (line_is(line, "log", &n)) return ferry_log(FERRY_INFO, "logged %d", (int)n), 0;
    if (line_is(line, "flushed", &n))
        return ferry_listen(ferry_flushed(ctx), future_log, "flushed");
    if (line_is(line, "closed", &n)) return ferry_listen(ferry_closed(ctx), future_log, "closed");
    if (line_is(line, "triples", &n))
        return ferry_replace(ferry_find(ctx, "lines"), "triples") ? 0 : FERRY_EUNKNOWN;
    if (line_is(line, "pause", &n)) return ferry_pause(ctx), ferry_timer_start(ctx, 0, n, 0);
    if (line_is(line, "stream", &s->unsent)) return shell_stream(ctx, true);
    ferry_str text = ferry_msg_bytes(line);
    return line_write(ctx, "? %.*s", (int)text.len, text.ptr);
}

/* A number travels inward as an object, is doubled, and is made text on its way out. */
static int double_read(ferry_ctx *ctx, ferry_msg *msg) {
    if (ferry_msg_as(msg, "other") || ferry_msg_bytes(msg).len) return FERRY_EINVAL;
    uint64_t doubled = 2 * *(uint64_t *)ferry_msg_as(msg, "number");
    return ferry_write_object(ctx, "number", &doubled);
}

static int shell_write(ferry_ctx *ctx, ferry_msg *msg) {
    const uint64_t *number = ferry_msg_as(msg, "number");
    return number ? line_write(ctx, "= %d", (int)*number) : ferry_write_msg(ctx, msg);
}

static int polite_open(ferry_ctx *ctx) {
    return line_write(ctx, "hello");
}

static int polite_error(ferry_ctx *ctx, int code, const char *cause) {
    return line_write(ctx, "caught %s: %s", ferry_error_name(code), cause);
}

static int polite_leave(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, 0, 20, 0);
}

static int polite_timer(ferry_ctx *ctx, uint32_t tag) {
    line_write(ctx, "goodbye");
    ferry_close(ctx);
    return 0;
}

static void polite_close(ferry_ctx *ctx) {
    ferry_log(FERRY_INFO, "polite: closed");
}

FERRY_MODULE(m) {
    ferry_framing_fixed(m, "triples", 3);
    FERRY_HANDLER(m, "upper", .write = upper_write);
    FERRY_HANDLER(m, "double", .read = double_read);
    FERRY_HANDLER(m, "shell", .read = shell_read, .write = shell_write, .writable = shell_stream,
                  .timer = shell_resume,
                  .state = {.size = sizeof(shell), .flags = FERRY_STATE_SCRATCH});
    FERRY_HANDLER(m, "polite", .open = polite_open, .error = polite_error, .eof = polite_leave,
                  .stop = polite_leave, .timer = polite_timer, .close = polite_close);
    ferry_pipeline(m, "shell", "lines shell double");
    return ferry_pipeline(m, "polite", "lines shell polite");
}
