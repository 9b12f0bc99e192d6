/* Gathers a connection's output, sends it once a turn, and holds it to its limits. */
#include "worker/connection/output.h"

#include "shared/base/text.h"
#include "shared/log/log.h"
#include "worker/connection/tunnel.h"
#include "worker/connection/waiter.h"
#include "worker/loop/turn.h"
#include "worker/pipeline/pipeline.h"

#include <sys/param.h>

enum { LARGEST_SEND = 1024 * 1024 };

static int output_overflow(conn *c) {
    log_limited(FERRY_WARN, "closing the connection %s: unsent output is past max_output",
                conn_describe(c));
    self_count(closed_max_output);
    conn_abort(c);
    return FERRY_ECLOSED;
}

static inline int output_grew(conn *c) {
    if (UNLIKELY(buffer_length(&c->output) > c->endpoint->limits->high_water)) {
        c->unwritable = true;
        if (!c->duplex) c->pauses |= PAUSE_OUTPUT;
    }
    conn_touch(c);
    return 0;
}

int conn_write(conn *c, ferry_str bytes) {
    if (UNLIKELY(buffer_length(&c->output) + bytes.len > c->endpoint->limits->max_output))
        return output_overflow(c);
    if (LIKELY(!buffer_append(&c->output, bytes.ptr, bytes.len))) return output_grew(c);
    conn_abort(c); /* a gap in the stream would be worse */
    return FERRY_ENOMEM;
}

int conn_take_output(conn *c, buffer *bytes) {
    ferry_str earlier = buffer_bytes(&c->output);
    if (earlier.len > bytes->head) return conn_write(c, buffer_bytes(bytes));
    if (UNLIKELY(earlier.len + buffer_length(bytes) > c->endpoint->limits->max_output))
        return output_overflow(c);
    bytes->head -= (uint32_t)earlier.len;
    text_put(bytes->data + bytes->head, earlier);
    buffer_free(&c->output);
    c->output = *bytes;
    *bytes = (buffer){0};
    return output_grew(c);
}

void conn_unblocked(conn *c) {
    c->blocked = false;
    conn_touch(c);
}

static void output_block(conn *c) {
    c->blocked = true;
    c->unsent_seen = c->transport->unsent(c);
    c->transport->watch(c);
}

static void output_send(conn *c) {
    ferry_str bytes = buffer_bytes(&c->output);
    bytes.len = MIN(bytes.len, LARGEST_SEND);
    ssize_t sent = UNLIKELY(conn_tunnel(c)) ? tunnel_send(c, bytes) : c->transport->send(c, bytes);
    self_count(flushes);
    if (UNLIKELY(sent < 0)) {
        conn_abort(c);
        return;
    }
    if (sent) c->active_at = (uint32_t)turn_time;
    buffer_consume(&c->output, (size_t)sent);
    if (UNLIKELY(c->extras)) waiter_sent(c, (size_t)sent);
    if (UNLIKELY((size_t)sent < bytes.len))
        output_block(c);
    else if (UNLIKELY(buffer_length(&c->output)))
        conn_touch(c);
}

bool output_conclude(conn *c) {
    if (buffer_length(&c->output)) return false;
    if (!conn_tunnel(c)) return true;
    int ended = c->blocked ? 0 : tunnel_end(c);
    if (ended < 0) conn_abort(c);
    if (!ended && !c->blocked) output_block(c);
    return ended > 0;
}

/* A handler that saw ferry_is_writable turn false hears of both edges, however briefly apart. */
static void output_tell_writability(conn *c) {
    if (!c->told_unwritable) {
        c->told_unwritable = true;
        pipeline_tell_writable(c, false);
    }
    if (buffer_length(&c->output) > c->endpoint->limits->low_water) return;
    c->unwritable = c->told_unwritable = false;
    conn_resume(c, PAUSE_OUTPUT);
    pipeline_tell_writable(c, true);
}

static void output_end(conn *c) {
    c->last_words = false;
    if (!output_conclude(c)) return;
    c->output_half = HALF_ENDED;
    c->transport->shutdown(c);
}

void output_flush(conn *c) {
    if (UNLIKELY(c->broken)) return;
    if (buffer_length(&c->output) && !c->blocked) output_send(c);
    if (UNLIKELY(c->unwritable) && conn_is_live(c)) output_tell_writability(c);
    if (UNLIKELY(c->output_half == HALF_ENDING)) output_end(c);
    if (UNLIKELY(c->output_half == HALF_ENDED && c->input_half == HALF_ENDED)) conn_finish(c);
}
