/* Holds the worker to max_worker_buffers, by closing the connections that hold the most. */
#include "worker/connection/reclaim.h"

#include "shared/log/log.h"
#include "worker/connection/tunnel.h"
#include "worker/pipeline/pipeline.h"

#include <sys/param.h>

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

static __attribute__((noinline)) void reclaim_now(void) {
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

void reclaim_within_turn(void) {
    if (UNLIKELY(buffer_total() > self.config->max_worker_buffers + overdraft)) reclaim_now();
}

void reclaim_at_turn_end(void) {
    overdraft = 0;
    reclaim_within_turn();
}
