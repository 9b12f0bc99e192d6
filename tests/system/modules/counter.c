/* A pipeline with state and timers, for reloads to move. The settings make other releases of it:
 *
 *   name, was                  the counting handler's name, and its name before
 *   pipeline, handlers         the pipeline's name and its handlers
 *   version, min_version       the formats of its state
 *   state                      "saved", "stays", "scratch" or "unsaved"
 *   on_save, on_restore, on_moved
 *                              a fault to raise there, for connections that have sent "mark"
 *   pass_trial                 whether on_restore spares the trial worker, and so hits the receiver
 *   in_trial                   a fault to raise as the trial worker loads the module
 */
#include "testing.h"

#include <inttypes.h>

enum { TIMER_PUSH, TIMER_TICK, TIMER_RESUME };

typedef struct counter {
    uint64_t count, opens, moves;
    bool marked;
    uint32_t restored_version;
    uint64_t moved_at;
    ferry_future pin;
    void *owned; /* LeakSanitizer finds it if `release` is not called */
} counter;

static ferry_str on_save, on_restore, on_moved;

/* Each version writes the count with its own offset, so that a mismatch of versions shows. */
static int counter_save(const void *state, ferry_out *out, uint32_t version) {
    const counter *c = state;
    ferry_put_uint(out, c->count + 1000 * version);
    ferry_put_uint(out, c->opens);
    ferry_put_uint(out, c->moves);
    ferry_put_bool(out, c->marked);
    return c->marked ? fault_raise(on_save) : 0;
}

static int counter_restore(void *state, ferry_in *in, uint32_t version) {
    counter *c = state;
    c->count = ferry_get_u64(in) - 1000 * version;
    c->opens = ferry_get_u64(in);
    c->moves = ferry_get_u64(in);
    c->marked = ferry_get_bool(in);
    c->restored_version = version;
    if (c->marked && fault_raise(on_restore)) return FERRY_EFAILED;
    c->owned = malloc(1);
    return ferry_end(in);
}

static void counter_release(void *state) {
    free(((counter *)state)->owned);
}

static int counter_open(ferry_ctx *ctx) {
    counter *c = ferry_state(ctx);
    c->opens++;
    c->owned = malloc(1);
    return 0;
}

static int counter_moved(ferry_ctx *ctx) {
    counter *c = ferry_state(ctx);
    c->moves++;
    c->moved_at = ferry_now();
    return c->marked ? fault_raise(on_moved) : 0;
}

static void counter_close(ferry_ctx *ctx) {
    ferry_log(FERRY_INFO, "counter: closed");
}

static int counter_timer(ferry_ctx *ctx, uint32_t tag) {
    static const char *const names[] = {"push", "tick", "resumed"};
    if (tag == TIMER_RESUME) ferry_resume(ctx);
    return line_write(ctx, "%s %" PRIu64, names[tag], ferry_now());
}

static int counter_start(ferry_ctx *ctx, uint32_t tag, uint64_t delay, uint64_t period) {
    ferry_timer_start(ctx, tag, delay, period);
    return line_write(ctx, "%" PRIu64, ferry_now());
}

static int counter_describe(ferry_ctx *ctx, const counter *c) {
    return line_write(ctx,
                      "{\"pid\": %d, \"generation\": %u, \"version\": %u, \"opens\": %" PRIu64
                      ", \"moves\": %" PRIu64 ", \"moved_at\": %" PRIu64 "}",
                      getpid(), ferry_generation(), c->restored_version, c->opens, c->moves,
                      c->moved_at);
}

static int counter_read(ferry_ctx *ctx, ferry_msg *line) {
    counter *c = ferry_state(ctx);
    uint64_t n;
    if (line_is(line, "count", &n)) return line_write(ctx, "%" PRIu64, ++c->count);
    if (line_is(line, "describe", &n)) return counter_describe(ctx, c);
    if (line_is(line, "blob", &n)) return pattern_write(ctx, n);
    if (line_is(line, "push", &n)) return counter_start(ctx, TIMER_PUSH, n, 0);
    if (line_is(line, "tick", &n)) return counter_start(ctx, TIMER_TICK, n, n);
    if (line_is(line, "pause", &n)) return ferry_pause(ctx), counter_start(ctx, TIMER_RESUME, n, 0);
    if (line_is(line, "mark", &n))
        c->marked = true;
    else if (line_is(line, "pin", &n))
        c->pin = ferry_promise();
    else if (line_is(line, "await close", &n))
        ferry_closed(ctx);
    else if (line_is(line, "unpin", &n))
        ferry_succeed(c->pin, NULL);
    else if (line_is(line, "stars", &n))
        ferry_add_before(ctx, "stars");
    else
        return ferry_fire_error(ctx, FERRY_EPROTOCOL, "no such command"), 0;
    return line_write(ctx, "ok");
}

/* Puts a star before each newline that is written. */
static int stars_write(ferry_ctx *ctx, ferry_msg *msg) {
    if (ferry_str_equal(ferry_msg_bytes(msg), FERRY_STR("\n"))) ferry_write(ctx, FERRY_STR("*"));
    return ferry_write_msg(ctx, msg);
}

/* Passes bytes on two at a time, and so holds an odd one back. */
static ptrdiff_t pairs_decode(ferry_ctx *ctx, ferry_str in) {
    if (in.len < 2) return 0;
    ferry_fire_bytes(ctx, (ferry_str){in.ptr, 2});
    return 2;
}

static int greeter_open(ferry_ctx *ctx) {
    return line_write(ctx, "hello %d", *(int *)ferry_state(ctx));
}

/* Has no state, and a timer that is far off. */
static int alarm_open(ferry_ctx *ctx) {
    return ferry_timer_start(ctx, 0, 3600000, 0);
}

static bool is_trial_worker(void) {
    static const char trial[] = "ferry\0worker\0trial";
    char command[sizeof trial] = "";
    int file = open("/proc/self/cmdline", O_RDONLY);
    if (file < 0 || read(file, command, sizeof command) < 0) abort();
    close(file);
    return !memcmp(command, trial, sizeof trial);
}

static ferry_state_spec state_spec(ferry_module *m) {
    const char *kind = ferry_setting(m, "state", "saved");
    ferry_state_spec spec = {.size = sizeof(counter), .release = counter_release};
    if (!strcmp(kind, "stays")) spec.flags = FERRY_STATE_STAYS;
    if (!strcmp(kind, "scratch")) spec.flags = FERRY_STATE_SCRATCH;
    if (strcmp(kind, "saved")) return spec;
    spec.version = ferry_setting_int(m, "version", 1);
    spec.min_version = ferry_setting_int(m, "min_version", 0);
    spec.save = counter_save;
    spec.restore = counter_restore;
    return spec;
}

FERRY_MODULE(m) {
    const char *handlers = ferry_setting(m, "handlers", "lines counter");
    on_save = ferry_cstr(ferry_setting(m, "on_save", ""));
    on_restore = ferry_cstr(ferry_setting(m, "on_restore", ""));
    if (ferry_setting_bool(m, "pass_trial", false) && is_trial_worker()) on_restore.len = 0;
    ferry_str in_trial = ferry_cstr(ferry_setting(m, "in_trial", ""));
    if (is_trial_worker() && fault_raise(in_trial)) return FERRY_EFAILED;
    on_moved = ferry_cstr(ferry_setting(m, "on_moved", ""));
    FERRY_HANDLER(m, ferry_setting(m, "name", "counter"), .was = ferry_setting(m, "was", NULL),
                  .state = state_spec(m), .open = counter_open, .read = counter_read,
                  .timer = counter_timer, .moved = counter_moved, .close = counter_close);
    FERRY_HANDLER(m, "stars", .write = stars_write);
    if (strstr(handlers, "pairs")) FERRY_HANDLER(m, "pairs", .decode = pairs_decode);
    if (strstr(handlers, "alarm"))
        FERRY_HANDLER(m, "alarm", .open = alarm_open, .timer = counter_timer);
    if (strstr(handlers, "greeter"))
        FERRY_HANDLER(m, "greeter", .open = greeter_open,
                      .state = {.size = sizeof(int), .flags = FERRY_STATE_SCRATCH});
    return ferry_pipeline(m, ferry_setting(m, "pipeline", "counter"), handlers);
}
