/* The handler "websocket": its life, its pings, and how its state travels. */
#include "shared/codec/reader.h"
#include "worker/protocols/protocols.h"
#include "worker/protocols/websocket/session.h"

static int websocket_start_pings(ferry_ctx *ctx) {
    uint64_t interval = ctx->conn->endpoint->limits->ping_interval;
    return interval ? ferry_timer_start(ctx, 0, interval, 0) : 0;
}

static int websocket_open(ferry_ctx *ctx) {
    ferry_set_idle_timeout(ctx, (uint32_t)ctx->conn->endpoint->limits->idle_timeout);
    return websocket_start_pings(ctx);
}

/* Silence means nothing while the server is not reading, or the ping is still behind other output.
 * A peer that takes no bytes at all is for peer_timeout and max_output to find. */
static int websocket_tick(ferry_ctx *ctx, uint32_t tag) {
    session *s = session_of(ctx);
    conn *c = ctx->conn;
    if (!c->endpoint->limits->ping_interval) return 0;
    if (s->liveness == PEER_HEARD || c->pauses || c->phase != CONN_OPEN) {
        s->liveness = PEER_QUIET;
    } else if (s->liveness == PEER_QUIET || buffer_length(&c->output) || c->transport->unsent(c)) {
        s->liveness = PEER_PINGED;
        send_frame(ctx, FRAME_PING, FERRY_STR(""));
    } else {
        self_count(closed_ping);
        send_close(ctx, CLOSE_FAILED, FERRY_STR("no answer to a ping"));
        return 0;
    }
    return websocket_start_pings(ctx);
}

static int websocket_moved(ferry_ctx *ctx) {
    if (!ctx->next)
        send_close(ctx, CLOSE_GOING_AWAY, FERRY_STR("the new code has dropped the handler"));
    return 0;
}

/* It runs after the hooks of the handlers behind it, so their last words come first. */
static void websocket_close(ferry_ctx *ctx) {
    uint16_t code = session_parting_code(ctx->conn);
    if (code != CLOSE_ABNORMAL) send_close(ctx, code, FERRY_STR(""));
    buffer_free(&session_of(ctx)->message); /* max_worker_buffers counts on getting it back now */
}

static int session_save(const void *state, ferry_out *out, uint32_t version) {
    const session *s = state;
    ferry_put_bool(out, s->binary);
    ferry_put_uint(out, s->liveness);
    ferry_put_uint(out, s->opcode);
    ferry_put_bool(out, s->last);
    ferry_put_uint(out, s->fragments);
    ferry_put_uint(out, s->left);
    ferry_put_uint(out, s->mask);
    return ferry_put_bin(out, buffer_bytes(&s->message));
}

static int session_restore(void *state, ferry_in *in, uint32_t version) {
    session *s = state;
    s->binary = ferry_get_bool(in);
    s->liveness = (uint8_t)ferry_get_u32(in);
    s->opcode = (uint8_t)ferry_get_u32(in);
    s->last = ferry_get_bool(in);
    s->fragments = ferry_get_u32(in);
    s->left = ferry_get_u32(in);
    s->mask = ferry_get_u32(in);
    reader_append_string(in, &s->message);
    return ferry_end(in);
}

static void session_release(void *state) {
    buffer_free(&((session *)state)->message);
}

static size_t session_buffered(const void *state) {
    return ((const session *)state)->message.capacity;
}

int websocket_register(ferry_module *m) {
    FERRY_HANDLER(m, "websocket", .open = websocket_open, .decode = receive_decode,
                  .write = send_write, .encode = send_encode, .timer = websocket_tick,
                  .moved = websocket_moved, .close = websocket_close,
                  .state = {.size = sizeof(session),
                            .version = 1,
                            .save = session_save,
                            .restore = session_restore,
                            .release = session_release});
    handler_count_buffers("websocket", session_buffered);
    return registry_error();
}
