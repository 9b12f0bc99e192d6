/* Keeps a pool's workers running with the right certificates. A pool that no generation wants gets
 * no new connections, and each of its workers stays until its last handshake has ended. */
#include "master/tls/pool.h"

#include "master/master.h"
#include "master/supervise/child.h"
#include "master/supervise/staff.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/tls/site.h"

#include <sys/random.h>

/* Whoever learns a ticket key can read the TLS 1.2 sessions of its time, so none is kept long. */
enum { TICKET_KEY_LIFE_MS = 12 * 60 * 60 * 1000 };

static bool used_outbound; /* from then on, every generation has a pool */
static buffer ticket_key;
static uint64_t ticket_key_expires;

/* Returns whether there is a new one. */
static bool ticket_key_renew(void) {
    if (clock_ms() < ticket_key_expires) return false;
    ticket_key_expires = clock_ms() + TICKET_KEY_LIFE_MS;
    buffer_truncate(&ticket_key, 0);
    char *room = buffer_reserve(&ticket_key, SITE_TICKET_KEY_BYTES);
    MUST(room && getentropy(room, SITE_TICKET_KEY_BYTES) == 0);
    buffer_commit(&ticket_key, SITE_TICKET_KEY_BYTES);
    return true;
}

int pool_provide(generation *g, problem *p) {
    if (!config_has_tls(g->config) && !used_outbound) return 0;
    generation *pool = generation_current ? generation_current->tls : NULL;
    bool fits = pool && !pool->outdated && pool->segment.seat_count == g->config->tls_workers;
    g->tls = fits ? pool : generation_new(GENERATION_TLS, g->snapshot, g->number, p);
    return g->tls ? 0 : FERRY_EFAILED;
}

/* The generation whose listeners it serves, or may soon; NULL if there is none. */
static const generation *pool_patron(const generation *pool) {
    if (master.stopping) return NULL;
    if (generation_current && generation_current->tls == pool) return generation_current;
    LIST_EACH(generation, g, &generations, link) {
        if (g->wanted && g->tls == pool) return g;
    }
    return NULL;
}

static void pool_certify(child *c, const generation *patron) {
    if (!c->pid) return;
    ferry_out body = {0};
    config_pack(patron->config, &body);
    ferry_put_bin(&body, buffer_bytes(&patron->snapshot->credentials));
    ferry_put_bin(&body, buffer_bytes(&ticket_key));
    for (size_t i = 0; i < patron->config->listener_count; i++)
        ferry_put_uint(&body, patron->listeners[i]->id);
    child_send(c, MESSAGE_CERTIFY, &body, NULL, 0);
}

static void pool_follow(generation *pool, const generation *patron) {
    bool changed =
        ticket_key_renew() || pool->snapshot != patron->snapshot || pool->number != patron->number;
    if (changed) {
        snapshot *before = pool->snapshot;
        pool->snapshot = snapshot_hold(patron->snapshot);
        pool->config = patron->config;
        pool->number = patron->number;
        snapshot_release(before);
    }
    CHILD_EACH(c, pool) {
        bool due = child_may_start(c);
        if (due) child_start(c);
        if (due || changed) pool_certify(c, patron);
    }
}

static bool io_workers_are_gone(void) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO && c->pid) return false;
        }
    }
    return true;
}

static bool pool_wind_down(generation *pool) {
    bool alive = false, last_to_go = master.stopping && io_workers_are_gone();
    CHILD_EACH(c, pool) {
        if (c->state == CHILD_READY) c->state = CHILD_RETIRING;
        if (last_to_go || !c->pid || !child_load(c)) child_finish(c, staff_finish_deadline(pool));
        alive |= c->pid != 0;
    }
    return alive;
}

bool pool_advance(generation *pool) {
    const generation *patron = pool_patron(pool);
    pool->wanted = patron;
    if (patron) pool_follow(pool, patron);
    return patron || pool_wind_down(pool);
}

/* One that is starting reads the message later. */
static child *pool_choose(generation *pool) {
    child *best = NULL;
    CHILD_EACH(c, pool) {
        if (c->pid && c->state < CHILD_STOPPING && (!best || child_room(c) > child_room(best)))
            best = c;
    }
    return best;
}

void pool_secure(child *from, message *m) {
    generation *g = from->generation->wanted ? from->generation : generation_current;
    problem p = {""};
    used_outbound = true;
    if (g && !g->tls && !master.stopping) {
        pool_provide(g, &p);
        if (g->tls) pool_advance(g->tls);
    }
    child *chosen = g && g->tls ? pool_choose(g->tls) : NULL;
    if (m->fds.count != 2) return;
    if (!chosen) {
        problem_set(&p, "no TLS worker is running");
        packet_send(m->fds.fd[1], text_from(p.text), NULL, 0);
        return;
    }
    ferry_out body = {0};
    ferry_append(&body, reader_rest(&m->body));
    child_send(chosen, MESSAGE_SECURE, &body, m->fds.fd, 2);
}

bool pool_is_ready(const generation *pool) {
    for (uint32_t i = 0; i < pool->segment.seat_count; i++)
        if (!pool->children[i].proven) return false;
    return true;
}

void pool_carry(carrier *c) {
    carry_buffer(c, &ticket_key);
    CARRY(c, ticket_key_expires);
    LIST_EACH(generation, pool, &generations, link) {
        if (pool->kind != GENERATION_TLS) continue;
        if (carry_more(c, generation_current->tls == pool)) generation_current->tls = pool;
        pool->outdated |= carrier_is_reading(c);
        CHILD_EACH(worker, pool) CARRY(c, worker->has_parcels);
    }
}
