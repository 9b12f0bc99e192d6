/* Pipelines: a long one, one of lines, and one with a timer. */
#include "bench.h"

enum { SILENCE_MS = 30000 };

static int layer_read(ferry_ctx *ctx, ferry_msg *msg) {
    ++*(uint64_t *)ferry_state(ctx);
    return ferry_fire_msg(ctx, msg);
}

static int layer_write(ferry_ctx *ctx, ferry_msg *msg) {
    ++*(uint64_t *)ferry_state(ctx);
    return ferry_write_msg(ctx, msg);
}

static int line_echo(ferry_ctx *ctx, ferry_msg *line) {
    ferry_write_msg(ctx, line);
    return ferry_write(ctx, FERRY_STR("\n"));
}

static int watchdog_read(ferry_ctx *ctx, ferry_msg *msg) {
    int code = ferry_timer_start(ctx, 0, SILENCE_MS, 0);
    return code ? code : ferry_fire_msg(ctx, msg);
}

static int watchdog_bite(ferry_ctx *ctx, uint32_t tag) {
    return FERRY_ETIMEOUT;
}

int pipelines_register(ferry_module *m) {
    FERRY_HANDLER(m, "line-echo", .read = line_echo);
    ferry_pipeline(m, "lines", "lines line-echo");
    FERRY_HANDLER(m, "watchdog", .read = watchdog_read, .timer = watchdog_bite);
    ferry_pipeline(m, "watchdog", "demo-frames watchdog demo-frame-echo");
    FERRY_HANDLER(m, "layer", .read = layer_read, .write = layer_write,
                  .state = {.size = sizeof(uint64_t), .flags = FERRY_STATE_SCRATCH});
    return ferry_pipeline(m, "layers",
                          "demo-frames layer layer layer layer layer layer layer layer layer layer "
                          "demo-frame-echo");
}
