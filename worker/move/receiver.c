/* Restores offered connections, and touches none of their sockets before the master's verdict. */
#include "worker/move/receiver.h"

#include "worker/connection/socket.h"
#include "worker/move/saved.h"
#include "worker/move/sender.h"

#include <stdlib.h>

typedef struct incoming {
    list link;
    uint64_t number;
    uint32_t count;
    conn *conns[CHANNEL_FDS];
} incoming;

static list awaiting_verdict = LIST_INIT(awaiting_verdict);

static conn *make_for_real(const endpoint *e, const peer *from, void *arg) {
    return socket_reserve(&no_transport, e, from);
}

static void incoming_end(incoming *batch, bool taken) {
    if (taken) saved_revive_all(batch->conns, batch->count);
    for (uint32_t i = 0; i < batch->count; i++) {
        if (!taken) conn_discard(batch->conns[i]);
        if (taken && self.finishing && conn_has_socket(batch->conns[i])) conn_stop(batch->conns[i]);
    }
    list_remove(&batch->link);
    free(batch);
}

static verdict incoming_restore(incoming *batch, message *m, bool trial, problem *why) {
    uint32_t count = ferry_get_u32(&m->body);
    if (m->body.error || count > CHANNEL_FDS || m->fds.truncated) return VERDICT_RETRY;
    for (unsigned sockets = 0; batch->count < count;) {
        conn *c = saved_read(&m->body, trial ? no_transport_conn : make_for_real, NULL, why);
        if (!c) return m->body.error == FERRY_ENOMEM ? VERDICT_RETRY : VERDICT_REFUSED;
        batch->conns[batch->count++] = c;
        if (trial || c->endpoint->pipeline->for_actors) continue;
        if (socket_import(c, packet_take_fd(&m->fds, sockets++), why)) return VERDICT_RETRY;
    }
    return VERDICT_TAKEN;
}

void receiver_restore(channel *master, message *m, bool trial) {
    incoming *batch = must_alloc(sizeof *batch);
    list_append(&awaiting_verdict, &batch->link);
    batch->number = ferry_get_u64(&m->body);
    problem why = {0};
    verdict result = incoming_restore(batch, m, trial, &why);

    ferry_out answer = {0};
    ferry_put_uint(&answer, batch->number);
    ferry_put_uint(&answer, result);
    writer_put_string(&answer, why.text);
    if (trial || result != VERDICT_TAKEN)
        incoming_end(batch, false); /* `release` is on trial too */
    channel_send(master, MESSAGE_RESTORED, &answer, NULL, 0);
    writer_free(&answer);
}

void receiver_admit(ferry_in *in) {
    uint64_t number = ferry_get_u64(in);
    bool taken = ferry_get_bool(in);
    LIST_EACH(incoming, batch, &awaiting_verdict, link) {
        if (batch->number == number) incoming_end(batch, taken);
    }
    sender_poke(); /* this worker may itself be retiring by now */
}

void receiver_orphan(void) {
    LIST_EACH(incoming, batch, &awaiting_verdict, link) incoming_end(batch, false);
}
