/* A retiring worker sweeps over its connections, and freezes and offers those that are between
 * calls. The others are served as usual, between the holds of hold.h.
 *
 * A connection or actor and the outbound connections that it owns are a group, which goes whole. */
#include "worker/move/sender.h"

#include "shared/log/log.h"
#include "worker/bus/presence.h"
#include "worker/connection/socket.h"
#include "worker/connection/waiter.h"
#include "worker/loop/turn.h"
#include "worker/move/hold.h"
#include "worker/move/pace.h"
#include "worker/move/saved.h"
#include "worker/outbound/link.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    channel *master; /* NULL unless this worker is retiring */
    catalog target;
    uint64_t round;
    bool force, reported;
    uint32_t failed;
    problem why; /* of the first failure, or else of the first connection that stays */
} order;

static struct {
    timer timer;
    uint32_t left; /* connections to look at; each goes to the back of the list */
    pace pace;
    bool awaits_master; /* a connection's messages were not on the bus yet */
} sweep;

static struct {
    conn *conns[CHANNEL_FDS];
    uint32_t count, groups;
} outgoing;

_Static_assert((int)LINK_LARGEST_GROUP <= (int)CHANNEL_FDS, "a group fits in a batch");

static void note_staying(conn *c, bool failed, const char *why) {
    c->stays = true;
    hold_release(c);
    if (failed && !order.failed++) order.why.text[0] = 0;
    problem_set(&order.why, "%s", why);
    if (order.reported) log_limited(FERRY_WARN, "a connection cannot move: %s", why);
}

static bool is_changing(const conn *c) {
    return c->broken || c->phase == CONN_ENDING || c->phase == CONN_FROZEN;
}

static bool is_candidate(conn *c) {
    return !c->stays && !is_changing(c) && c->kind != CONN_RESIDENT && link_root(c) == c;
}

/* With no writer, it only finds out whether the connection could move. */
static bool member_save(const conn *c, ferry_out *saved, bool *has_state, conn *owner) {
    plan p;
    problem why;
    why.text[0] = 0;
    plan_outcome outcome = plan_make(&p, c, &order.target, &why);
    bool moves = outcome == PLAN_MOVES || (outcome == PLAN_LOSES && order.force);
    if (moves) why.text[0] = 0;
    if (!moves || (saved && saved_write(saved, c, &p, &why))) {
        note_staying(owner, outcome != PLAN_STAYS, why.text);
        return false;
    }
    for (size_t i = 0; saved && i < p.count; i++) *has_state |= p.steps[i].version;
    return true;
}

/* Returns whether the group was added to the batch. */
static bool batch_try(const link_group *g, ferry_out *saved, bool *has_state) {
    bool pinned = false, in_flux = false;
    for (uint32_t i = 0; i < g->count; i++) {
        pinned |= g->members[i]->pins;
        in_flux |= is_changing(g->members[i]) || !presence_is_taken(g->members[i]);
    }
    size_t start = buffer_length(&saved->bytes);
    for (uint32_t i = 0; i < g->count; i++) {
        if (member_save(g->members[i], pinned || in_flux ? NULL : saved, has_state, g->members[0]))
            continue;
        buffer_truncate(&saved->bytes, start);
        return false;
    }
    if (pinned || in_flux) {
        sweep.awaits_master |= !pinned;
        hold_group(g);
        return false;
    }
    for (uint32_t i = 0; i < g->count; i++)
        conn_freeze(outgoing.conns[outgoing.count++] = g->members[i]);
    outgoing.groups++;
    return true;
}

static void batch_settle(verdict result, const char *why) {
    for (uint32_t i = 0; i < outgoing.count; i++) {
        conn *c = outgoing.conns[i];
        if (result == VERDICT_TAKEN) {
            conn_discard(c);
            continue;
        }
        conn_thaw(c);
        if (self.finishing && conn_has_socket(c)) conn_stop(c);
        if (result == VERDICT_REFUSED && outgoing.groups == 1) note_staying(c, true, why);
        c->suspect |= result == VERDICT_REFUSED;
    }
    outgoing.count = outgoing.groups = 0;
    if (result != VERDICT_TAKEN) sweep.left = conn_count();
    pace_adjust(&sweep.pace, result);
    if (order.master) timer_start(&sweep.timer, turn_time + sweep.pace.delay_ms);
}

static void batch_offer(const ferry_out *saved, bool has_state) {
    int fds[CHANNEL_FDS];
    const conn *owners[CHANNEL_FDS];
    unsigned sockets = 0;
    bool failed = false;
    ferry_out offer = {0};
    ferry_put_uint(&offer, order.round);
    ferry_put_bool(&offer, has_state);
    ferry_put_array(&offer, outgoing.count);
    for (uint32_t i = 0; i < outgoing.count; i++) {
        ferry_put_uint(&offer, presence_handle(outgoing.conns[i]));
        if (!conn_has_socket(outgoing.conns[i])) continue;
        owners[sockets] = outgoing.conns[i];
        fds[sockets] = socket_export(outgoing.conns[i]);
        failed |= fds[sockets++] < 0;
    }
    ferry_append(&offer, ferry_out_bytes(saved));
    failed = failed || channel_send(order.master, MESSAGE_OFFER, &offer, fds, sockets);
    for (unsigned i = 0; i < sockets; i++) socket_exported(owners[i], fds[i]);
    if (failed) batch_settle(VERDICT_RETRY, "");
    writer_free(&offer);
}

static void report_once(bool even_if_deferred) {
    uint32_t deferred = 0, staying = 0;
    if (order.reported) return;
    LIST_EACH(conn, c, &conn_all, link) {
        bool awaits_close = is_candidate(c) && waiter_alone_pins(c);
        staying += (c->stays || awaits_close) && conn_is_live(c) && link_root(c) == c;
        deferred += is_candidate(c) && !awaits_close;
    }
    if (deferred && !even_if_deferred) return;
    order.reported = true;
    if (staying) problem_set(&order.why, "pinned by a future from ferry_closed");
    ferry_out report = {0};
    ferry_put_uint(&report, order.round);
    ferry_put_uint(&report, deferred);
    ferry_put_uint(&report, staying);
    ferry_put_uint(&report, order.failed);
    writer_put_string(&report, order.why.text);
    channel_send(order.master, MESSAGE_OFFERED, &report, NULL, 0);
    writer_free(&report);
}

/* The first hold starts once everything else has gone, so that it is short for those it delays. */
static void sweep_end(void) {
    report_once(hold_first_is_over());
    if (sweep.awaits_master) {
        sweep.awaits_master = false;
        sweep.left = conn_count();
        timer_start(&sweep.timer, turn_time + 1);
    }
    if (conn_count()) hold_start();
}

static void sweep_step(timer *t) {
    if (outgoing.count) return;
    ferry_out saved = {0};
    bool has_state = false;
    while (sweep.left && !list_empty(&conn_all) &&
           pace_has_room(&sweep.pace, outgoing.count, buffer_length(&saved.bytes))) {
        conn *c = CONTAINER_OF(conn_all.next, conn, link);
        link_group g;
        g.count = 0;
        if (is_candidate(c)) link_gather(c, &g);
        if (c->suspect && outgoing.count) break; /* it goes alone, so that a refusal names it */
        if (outgoing.count + g.count > CHANNEL_FDS) break;
        list_append(&conn_all, list_shift(&conn_all));
        sweep.left--;
        if (g.count && batch_try(&g, &saved, &has_state) && c->suspect) break;
    }
    if (outgoing.count)
        batch_offer(&saved, has_state);
    else
        sweep_end();
    writer_free(&saved);
}

void sender_poke(void) {
    if (!order.master) return;
    sweep.left = conn_count();
    if (!timer_running(&sweep.timer)) timer_start(&sweep.timer, 0);
}

void sender_commit(ferry_in *in) {
    verdict result = (verdict)ferry_get_u32(in);
    char *why = reader_copy_string(in);
    batch_settle(result, why);
    free(why);
}

void sender_stay(void) {
    hold_stop();
    timer_stop(&sweep.timer);
    catalog_fini(&order.target);
    order.master = NULL;
}

void sender_orphan(void) {
    sender_stay();
    batch_settle(VERDICT_TAKEN, "");
}

void sender_retire(channel *master, ferry_in *in) {
    sender_stay();
    memset(&order, 0, sizeof order);
    order.round = ferry_get_u64(in);
    order.force = ferry_get_bool(in);
    uint64_t deadline = ferry_get_u64(in);
    uint32_t receivers = ferry_get_u32(in);
    if (catalog_unpack(&order.target, in) || !receivers) return;
    order.master = master;
    sweep.pace = pace_for(conn_count(), receivers, (uint32_t)getdtablesize());
    sweep.timer.fire = sweep_step;
    hold_plan(deadline, sender_poke);
    conn_on_quiet = sender_poke;
    LIST_EACH(conn, c, &conn_all, link) c->stays = c->suspect = false;
    sender_poke();
}

void sender_compare(channel *master, ferry_in *in) {
    uint64_t question = ferry_get_u64(in);
    uint32_t conflicts = 0;
    problem first = {0}, why;
    catalog target;
    catalog_unpack(&target, in);
    LIST_EACH(conn, c, &conn_all, link) {
        plan p;
        bool given_up = order.master && link_root(c)->stays; /* by an earlier reload */
        if (c->kind == CONN_RESIDENT || given_up) continue;
        if (plan_make(&p, c, &target, &why) > PLAN_STAYS && !conflicts++) first = why;
    }
    catalog_fini(&target);

    ferry_out answer = {0};
    ferry_put_uint(&answer, question);
    ferry_put_uint(&answer, conflicts);
    writer_put_string(&answer, first.text);
    channel_send(master, MESSAGE_COMPARED, &answer, NULL, 0);
    writer_free(&answer);
}
