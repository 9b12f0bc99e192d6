/* Reaching a connection by its handle. */
#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/loop/turn.h"
#include "worker/pipeline/pipeline.h"

static int handle_send(const record *r) {
    return ferry_handle_is_alive(r->target) ? outbox_send(r) : FERRY_EGONE;
}

int ferry_send(ferry_handle to, ferry_str bytes) {
    return handle_send(&(record){.type = RECORD_WRITE, .target = to, .payload = bytes});
}

int ferry_send_close(ferry_handle to) {
    return handle_send(&(record){.type = RECORD_CLOSE, .target = to});
}

int ferry_tell(ferry_handle to, const char *task, const ferry_out *args) {
    if (!ferry_handle_is_alive(to)) return FERRY_EGONE;
    return ask_tell((record){.type = RECORD_RUN, .target = to}, task, args);
}

ferry_future ferry_ask(ferry_handle to, const char *task, const ferry_out *args) {
    return ask_send((record){.type = RECORD_RUN, .target = to}, task, args);
}

void handle_deliver(presence *p, const record *r) {
    bool for_actor = r->type == RECORD_RUN && p->key;
    if (for_actor && !actor_revive(p)) return;
    conn *c = p->conn;
    if (for_actor && (c->failed || !conn_is_live(c))) {
        ask_refuse(r, FERRY_EGONE, "the actor failed or closed as it opened");
        return;
    }
    if (!c || !conn_is_live(c)) return;
    if (r->type == RECORD_WRITE) {
        int code =
            pipeline_write_from_tail(c, &(ferry_msg){NULL, (void *)r->payload.ptr, r->payload.len});
        if (UNLIKELY(code) && c->head) bus_fail(c->head, code);
    } else if (r->type == RECORD_CLOSE) {
        conn_close(c);
    } else {
        if (for_actor) c->active_at = (uint32_t)turn_time;
        ask_run(pipeline_last(c), r);
    }
}
