/* The module's entry, and a long pipeline. */
#include "bench.h"

static char pieces[PIECE_COUNT * PIECE_SIZE];

ferry_str piece_get(uint64_t number) {
    return (ferry_str){pieces + number % PIECE_COUNT * PIECE_SIZE, PIECE_SIZE};
}

static int layer_read(ferry_ctx *ctx, ferry_msg *msg) {
    ++*(uint64_t *)ferry_state(ctx);
    return ferry_fire_msg(ctx, msg);
}

static int layer_write(ferry_ctx *ctx, ferry_msg *msg) {
    ++*(uint64_t *)ferry_state(ctx);
    return ferry_write_msg(ctx, msg);
}

FERRY_MODULE(m) {
    for (size_t i = 0; i < sizeof pieces; i++) pieces[i] = (char)(i % 257);
    tasks_register(m);
    calls_register(m);
    routes_register(m);
    FERRY_HANDLER(m, "layer", .read = layer_read, .write = layer_write,
                  .state = {.size = sizeof(uint64_t), .flags = FERRY_STATE_SCRATCH});
    return ferry_pipeline(m, "layers",
                          "demo-frames layer layer layer layer layer layer layer layer layer layer "
                          "demo-frame-echo");
}
