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
    c->outbound = HALF_ENDED;
    c->transport->shutdown(c);
}

void output_flush(conn *c) {
    if (UNLIKELY(c->broken)) return;
    if (buffer_length(&c->output) && !c->blocked) output_send(c);
    if (UNLIKELY(c->unwritable) && conn_is_live(c)) output_tell_writability(c);
    if (UNLIKELY(c->outbound == HALF_ENDING)) output_end(c);
    if (UNLIKELY(c->outbound == HALF_ENDED && c->inbound == HALF_ENDED)) conn_finish(c);
}

static size_t conn_buffered(const conn *c) {
    size_t total = c->output.capacity + tunnel_buffered(c);
    for (const ferry_ctx *at = c->head; at; at = at->next)
        total +=
            at->input.capacity + (at->handler->buffered ? at->handler->buffered(at->state) : 0);
    return total;
}

static size_t conn_reclaimable(const conn *c) {
    return c->broken || c->phase == CONN_FROZEN ? 0 : conn_buffered(c);
}

static void conn_reclaim(conn *c, size_t held) {
    log_limited(FERRY_WARN,
                "closing the connection %s, which holds %zu bytes: the worker is past "
                "max_worker_buffers",
                conn_describe(c), held);
    self_count(closed_max_worker_buffers);
    conn_abort(c);
    conn_end_handlers(c); /* which frees its input */
    buffer_free(&c->output);
}

/* What the last pass could not free at once. Another within the turn would do no better. */
static size_t overdraft;

static __attribute__((noinline)) void output_reclaim(void) {
    /* Freeing a tenth more than is needed makes these passes rare. */
    size_t goal = self.config->max_worker_buffers / 10 * 9, total = buffer_total(), largest = 0;
    LIST_EACH(conn, c, &conn_all, link) {
        if (c->broken) total -= conn_buffered(c);
        largest = MAX(largest, conn_reclaimable(c));
    }
    for (size_t least = largest; least && total > goal; least /= 2) {
        LIST_EACH(conn, c, &conn_all, link) {
            size_t held = conn_reclaimable(c);
            if (held < least || total <= goal) continue;
            total -= held;
            conn_reclaim(c, held);
        }
    }
    overdraft = buffer_total() - MIN(buffer_total(), goal);
}

void output_check_worker_limit(void) {
    if (UNLIKELY(buffer_total() > self.config->max_worker_buffers + overdraft)) output_reclaim();
}

void output_enforce_worker_limit(void) {
    overdraft = 0;
    output_check_worker_limit();
}
