/* The sender keeps a batch frozen until it has the verdict, and the receiver keeps its copy frozen
 * until then too. Only the master gives one, once, so a connection never has two owners. If either
 * side dies first, the verdict goes to the other. tests/model/move.pml checks this.
 *
 * A batch with module state is first restored in the trial worker, which has nothing to lose. */
#include "master/reload/transfer.h"

#include "master/broker/broker.h"
#include "master/master.h"
#include "master/supervise/watchdog.h"
#include "shared/base/clock.h"

#include <stdlib.h>
#include <sys/param.h>

enum { PATIENCE_MS = 1000, TRIAL_PATIENCE_MS = 3000, BYTES_PER_MS = 32 * 1024 };

typedef struct transfer {
    list link;
    uint64_t number;
    child *sender;                /* NULL if it has died */
    child *receiver;              /* whose answer is awaited: the trial worker, or an I/O worker */
    uint32_t count, socket_count; /* an actor has no socket */
    ferry_handle handles[CHANNEL_FDS]; /* 0 for a connection that has none */
    buffer offer;
    packet_fds sockets;
    uint64_t waited;
} transfer;

static list transfers = LIST_INIT(transfers);
static uint64_t last_number, round_number;
static problem refusal;
static bool is_suspended;

uint64_t transfer_round(void) {
    return round_number;
}

const char *transfer_refusal(void) {
    return refusal.text[0] ? refusal.text : NULL;
}

void transfer_suspend(bool suspended) {
    is_suspended = suspended;
}

void transfer_carry(carrier *c) {
    CARRY(c, round_number);
}

void transfer_retire(child *c) {
    const generation *target = generation_current;
    if (c->state == CHILD_READY) c->deadline = clock_ms() + target->config->drain_timeout;
    c->state = CHILD_RETIRING;
    ferry_out body = {0};
    ferry_put_uint(&body, round_number);
    ferry_put_bool(&body, target->force);
    ferry_put_uint(&body, c->deadline);
    ferry_put_uint(&body, target->config->workers);
    ferry_append(&body, generation_catalog(target));
    child_send(c, MESSAGE_RETIRE, &body, NULL, 0);
}

static void child_redirect(child *c) {
    bool current = c->generation == generation_current;
    if (c->state == CHILD_RETIRING && current && !c->renewed) {
        c->state = CHILD_READY;
        child_send(c, MESSAGE_STAY, NULL, NULL, 0);
    } else if (c->state == CHILD_RETIRING || (c->state == CHILD_READY && !current)) {
        transfer_retire(c);
    }
}

void transfer_redirect(void) {
    round_number++;
    refusal.text[0] = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO) child_redirect(c);
        }
    }
}

static void receiver_tell(child *c, uint64_t number, bool taken) {
    ferry_out body = {0};
    ferry_put_uint(&body, number);
    ferry_put_bool(&body, taken);
    child_send(c, MESSAGE_ADMIT, &body, NULL, 0);
}

/* The commit point. It tells both sides, and frees the transfer. */
static void transfer_decide(transfer *t, verdict result, const char *why) {
    if (t->receiver && t->receiver->role == LAUNCH_IO) {
        t->receiver->incoming -= t->socket_count;
        receiver_tell(t->receiver, t->number, result == VERDICT_TAKEN);
    }
    child *sender = t->sender;
    if (sender) {
        ferry_out body = {0};
        ferry_put_uint(&body, result);
        writer_put_string(&body, why);
        child_send(sender, MESSAGE_COMMIT, &body, NULL, 0);
    }
    if (result == VERDICT_TAKEN) master_count(connections_moved, t->count);
    for (uint32_t i = 0; i < t->count; i++) {
        if (result == VERDICT_TAKEN)
            router_hand_over(t->handles[i], &t->receiver->party);
        else if (!sender)
            router_handle_lost(t->handles[i]);
    }
    list_remove(&t->link);
    packet_close_fds(&t->sockets);
    buffer_free(&t->offer);
    free(t);
    if (result == VERDICT_REFUSED && sender && sender->generation->wanted) {
        problem_set(&refusal, "%s", why);
        master_advance_soon();
    }
}

static void transfer_send(transfer *t, child *receiver) {
    bool trial = receiver->role == LAUNCH_TRIAL;
    t->receiver = receiver;
    t->waited = 0;
    if (!trial) receiver->incoming += t->socket_count;
    ferry_out body = {0};
    ferry_put_uint(&body, t->number);
    ferry_put_uint(&body, t->count);
    ferry_append(&body, buffer_bytes(&t->offer));
    if (child_send(receiver, MESSAGE_RESTORE, &body, t->sockets.fd, trial ? 0 : t->socket_count))
        transfer_decide(t, VERDICT_RETRY, "");
    else if (!trial)
        packet_close_fds(&t->sockets);
}

static child *receiver_choose(uint32_t count) {
    child *best = NULL;
    CHILD_EACH(c, generation_current) {
        if (child_room(c) < MAX(count, 1) || c->silent || c->renewed) continue;
        if (!best || child_burden(c) < child_burden(best)) best = c;
    }
    return best;
}

static void transfer_send_to_io(transfer *t) {
    child *best = receiver_choose(t->socket_count);
    t->receiver = NULL;
    if (best)
        transfer_send(t, best);
    else
        transfer_decide(t, VERDICT_RETRY, "");
}

/* The trial worker is started when the first batch needs it. The sender tries again meanwhile. */
static void transfer_send_to_trial(transfer *t) {
    child *trial = generation_trial(generation_current);
    if (trial->state == CHILD_READY && !trial->fate) {
        transfer_send(t, trial);
    } else if (trial->last_crash && !trial->proven) {
        char *why = must_format("the trial worker %s", trial->last_crash);
        transfer_decide(t, VERDICT_REFUSED, why);
        free(why);
    } else {
        transfer_decide(t, VERDICT_RETRY, "");
        if (trial->state == CHILD_ABSENT) child_start(trial);
    }
}

void transfer_offered(child *sender, message *m) {
    transfer *t = must_alloc(sizeof *t);
    *t = (transfer){.number = ++last_number, .sender = sender, .sockets = m->fds};
    m->fds.count = 0;
    list_append(&transfers, &t->link);
    uint64_t round = ferry_get_u64(&m->body);
    bool has_state = ferry_get_bool(&m->body);
    uint32_t count = ferry_get_array(&m->body);
    while (t->count < MIN(count, CHANNEL_FDS)) t->handles[t->count++] = ferry_get_u64(&m->body);
    t->socket_count = t->sockets.count;
    ferry_str saved = reader_rest(&m->body);

    bool whole =
        !m->body.error && count == t->count && t->socket_count <= count && !t->sockets.truncated;
    bool wanted = sender->state == CHILD_RETIRING && round == round_number && !is_suspended &&
                  !master.stopping;
    /* With no room for the batch there is no trial, which the reload would take for progress. */
    if (!whole || !wanted || buffer_append(&t->offer, saved.ptr, saved.len))
        transfer_decide(t, VERDICT_RETRY, "");
    else if (has_state && receiver_choose(t->socket_count))
        transfer_send_to_trial(t);
    else
        transfer_send_to_io(t);
    watchdog_hurry();
}

/* If the receiver has begun to retire meanwhile, the batch goes back, unless its sender is dead. */
static void transfer_answered(transfer *t, verdict result, const char *why) {
    bool current =
        t->receiver->generation == generation_current && t->receiver->state == CHILD_READY;
    if (!current && t->sender)
        transfer_decide(t, VERDICT_RETRY, "");
    else if (result == VERDICT_TAKEN && t->receiver->role == LAUNCH_TRIAL && current)
        transfer_send_to_io(t);
    else if (result == VERDICT_TAKEN && t->receiver->role == LAUNCH_IO)
        transfer_decide(t, result, "");
    else
        transfer_decide(t, result == VERDICT_REFUSED ? result : VERDICT_RETRY, why);
}

void transfer_restored(child *receiver, ferry_in *in) {
    uint64_t number = ferry_get_u64(in);
    verdict result = (verdict)ferry_get_u32(in);
    char *why = reader_copy_string(in);
    receiver->silent = false;
    transfer *found = NULL;
    LIST_EACH(transfer, t, &transfers, link) {
        if (t->receiver != receiver) continue;
        t->waited = 0; /* it is working through them */
        /* With no number, it lacked the memory or a descriptor to read the batch at all. */
        if (t->number == number || (!number && !found)) found = t;
    }
    /* Its last words may be read after its death, when it can own nothing. */
    if (found && !receiver->dead) transfer_answered(found, result, why);
    free(why);
}

static transfer *transfer_waiting_for(const child *c) {
    LIST_EACH(transfer, t, &transfers, link) {
        if (t->receiver == c) return t;
    }
    return NULL;
}

void transfer_orphan(const child *sender) {
    LIST_EACH(transfer, t, &transfers, link) {
        if (t->sender != sender) continue;
        t->sender = NULL;
        for (uint32_t i = 0; i < t->count; i++) router_hand_over(t->handles[i], NULL);
    }
}

/* A trial worker takes batches in order, so only the first can be to blame for its crash. */
void transfer_child_gone(child *c, const char *crash) {
    bool blame = crash && c->role == LAUNCH_TRIAL;
    for (transfer *t; (t = transfer_waiting_for(c)); blame = false) {
        char *why = must_format("restoring a connection's state failed: %s", crash ? crash : "");
        transfer_decide(t, blame ? VERDICT_REFUSED : VERDICT_RETRY, why);
        free(why);
    }
}

/* Kills a trial worker that is late, and returns a batch whose I/O worker is. */
static transfer *transfer_overdue(void) {
    LIST_EACH(transfer, t, &transfers, link) {
        bool trial = t->receiver->role == LAUNCH_TRIAL;
        uint64_t patience =
            (trial ? TRIAL_PATIENCE_MS : PATIENCE_MS) + buffer_length(&t->offer) / BYTES_PER_MS;
        if (t->waited < patience) continue;
        if (trial)
            child_kill(t->receiver, "hung");
        else if (t->sender)
            return t; /* with the sender dead, the receiver is the only hope */
    }
    return NULL;
}

void transfer_tick(uint64_t interval) {
    LIST_EACH(transfer, t, &transfers, link) t->waited += interval;
    for (transfer *t; (t = transfer_overdue());) {
        t->receiver->silent = true;
        transfer_decide(t, VERDICT_RETRY, "");
    }
}

bool transfer_involves(const child *c) {
    LIST_EACH(transfer, t, &transfers, link) {
        if (!c || t->sender == c || t->receiver == c) return true;
    }
    return false;
}

bool transfer_needs_trial(const generation *target) {
    if (target != generation_current) return false;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO && c->state == CHILD_RETIRING) return true;
        }
    }
    return transfer_involves(NULL);
}
