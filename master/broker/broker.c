/* Runs the router in the master, and wakes the workers around it. */
#include "master/broker/broker.h"

#include "master/master.h"
#include "master/supervise/child.h"
#include "master/supervise/watchdog.h"
#include "shared/log/log.h"

#include <sys/param.h>

enum { POLL_MS = 1, MOST_ROUNDS = 8 };

static commons shared;
static int commons_fd = -1, bell_fd = -1;
static uv_poll_t bell_poll;
static uv_timer_t poll_timer;
static uint32_t last_id, rotation, last_to_fill;

static bool child_reads(const child *c) {
    return c->party.id && c->party.reads_bus && c->seat->on_bus;
}

static party *party_find(uint32_t id) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (id && c->party.id == id) return &c->party;
        }
    }
    return NULL;
}

/* Picks the serving worker with the fewest actors, or says whether to ask again `later`. A sender
 * whose generation is still starting must wait: the one that serves may not know its actors. */
static party *actor_place(const party *sender, bool *later) {
    generation *g = generation_current;
    const generation *asking = sender ? CONTAINER_OF(sender, child, party)->generation : g;
    *later = !master.stopping && (!asking || asking->served || asking->wanted);
    if (!g || !asking || !asking->served) return NULL;
    child *best = NULL;
    for (uint32_t step = 1; step <= g->segment.seat_count; step++) {
        child *c = &g->children[(rotation + step) % g->segment.seat_count];
        bool leaves_first = c->renewed || c->state == CHILD_DISMISSED;
        bool stays = c->state == CHILD_READY || (shared.bus->winding_down && !leaves_first);
        if (!child_reads(c) || !stays || c->stalled || c->dead) continue;
        if (!best || c->party.actors < best->party.actors) best = c;
    }
    if (!best) return NULL;
    rotation = best->index;
    *later = false;
    return &best->party;
}

static size_t readers_list(uint32_t *ids) {
    size_t count = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (!c->party.reads_bus || (c->state != CHILD_READY && c->state != CHILD_RETIRING))
                continue;
            if (ids) ids[count] = c->party.id;
            count++;
        }
    }
    return count;
}

/* A healthy reader that claims less than the floor is about to correct its claim. */
static uint64_t readers_slowest(uint64_t floor, uint64_t tail, bool even_if_stalled) {
    uint64_t slowest = tail;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (!child_reads(c) || (c->watch.reported && !even_if_stalled)) continue;
            uint64_t needs = c->seat->bus_needs;
            slowest = MIN(slowest, MAX(needs, floor));
        }
    }
    return slowest;
}

static void refusal_note(void) {
    log_limited(FERRY_WARN, "a message was refused because its actor could not be started: %s",
                master.stopping ? "the server is stopping"
                                : "all of max_handles are in use, or no worker is ready");
    master_count(bus_refused, 1);
}

static void reply_by_channel(uint32_t id, const record *r) {
    party *asker = party_find(id);
    if (!asker) return;
    ferry_out body = {0};
    ferry_put_uint(&body, r->token);
    ferry_put_int(&body, r->code);
    ferry_put_bin(&body, r->payload);
    child_send(CONTAINER_OF(asker, child, party), MESSAGE_REPLY, &body, NULL, 0);
}

static outbox child_outbox(const child *c) {
    return segment_outbox(&c->generation->segment, c->index);
}

static void child_wake(child *c) {
    bell_ring(&c->seat->bell, c->generation->bells.fd[c->index]);
}

static void child_acknowledge(child *c) {
    outbox_memory *box = child_outbox(c).memory;
    uint64_t on_bus = router_is_blocked() ? box->on_bus : c->party.taken;
    if (box->head == c->party.head && box->on_bus == on_bus) return;
    box->head = c->party.head;
    box->taken = c->party.taken;
    box->on_bus = on_bus;
    if (box->waiting) child_wake(c);
}

static void broker_publish(void) {
    router_publish();
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->party.id) child_acknowledge(c);
            if (broker_awaits(c)) child_wake(c);
        }
    }
}

/* Numbers the seats of all generations from 1, and takes from the outboxes of those after `from`,
 * up to `to`. Returns whether any has more to give. */
static bool broker_take(uint32_t from, uint32_t to) {
    bool more = false;
    uint32_t number = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (++number <= from || number > to || !c->party.id) continue;
            bool had_room = !router_is_blocked();
            take_outcome outcome = router_take(&c->party, child_outbox(c), false);
            if (outcome == TAKE_DAMAGED) child_kill(c, "was killed for damaging its outbox");
            if (had_room && router_is_blocked()) last_to_fill = number;
            more |= outcome == TAKE_SOME;
        }
    }
    return more;
}

/* Whoever filled the bus goes last when there is room again, so a flood shuts nobody out. Returns
 * whether another round could take more. */
static bool broker_round(void) {
    bool was_blocked = router_is_blocked();
    shared.bus->wants_room = was_blocked;
    if (was_blocked)
        broker_publish(); /* under a flood, only now is all that was taken on the bus */
    uint32_t first = last_to_fill;
    bool more = broker_take(first, UINT32_MAX);
    more |= broker_take(0, first);
    bool filled = router_is_blocked();
    broker_publish();
    return more || (filled && !(was_blocked && router_is_blocked()));
}

static void broker_poll(uv_timer_t *timer) {
    shared.bus->polling = false;
    broker_pump();
}

/* While the server stops, actors stay until no worker has a client, since the last calls in one may
 * need the actors of another. Then the workers are woken to end them. */
static void broker_wind_down(void) {
    bool loaded = false;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) loaded |= c->role == LAUNCH_IO && c->pid && child_has_clients(c);
    }
    if (atomic_exchange(&shared.bus->winding_down, loaded) == loaded || loaded) return;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (child_reads(c)) eventfd_write(g->bells.fd[c->index], 1);
        }
    }
}

/* The master announces its sleep first, and the round is its last look. */
void broker_pump(void) {
    if (!shared.bus) return;
    if (master.stopping) broker_wind_down();
    uint64_t before = shared.bus->tail;
    bool more = true;
    for (int i = 0; more && i < MOST_ROUNDS; i++) {
        bell_announce(&shared.bus->bell, BELL_ASLEEP);
        more = broker_round();
    }
    if (more) eventfd_write(bell_fd, 1); /* after the rest of the loop has had its turn */
    if (shared.bus->tail == before || master_timer_running(&poll_timer)) return;
    shared.bus->polling = true;
    master_timer_start(&poll_timer, broker_poll, POLL_MS);
    watchdog_hurry();
}

static void bell_rang(uv_poll_t *poll, int status, int events) {
    eventfd_t count;
    eventfd_read(bell_fd, &count);
    broker_pump();
}

static int broker_attach(const config *c, problem *p) {
    static const router_host host = {actor_place,      readers_list, readers_slowest,
                                     reply_by_channel, party_find,   refusal_note};
    if (commons_fd < 0 || bell_fd < 0 || commons_map(&shared, c, commons_fd))
        return problem_errno(p, "cannot make the server's shared memory");
    router_start(&shared, &host);
    shared.bus->polling = false;
    MUST(uv_poll_init(master.loop, &bell_poll, bell_fd) == 0);
    return uv_poll_start(&bell_poll, UV_READABLE, bell_rang);
}

int broker_start(const config *c, problem *p) {
    commons_fd = commons_create(c);
    if (commons_fd >= 0) bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return broker_attach(c, p);
}

void broker_enrol(child *c, launch *orders) {
    do last_id = last_id < FIRST_OWNER || last_id == LAST_OWNER ? FIRST_OWNER : last_id + 1;
    while (party_find(last_id));
    c->party = (party){.id = last_id, .reads_bus = c->role == LAUNCH_IO};
    memset((void *)child_outbox(c).memory, 0, sizeof(outbox_memory));
    orders->id = last_id;
    orders->commons = commons_fd;
    orders->master_bell = bell_fd;
}

void broker_child_gone(child *c) {
    table_release(&shared.table, c->pid);
    if (!c->party.id) return;
    c->dead = true;
    router_take(&c->party, child_outbox(c), true);
    router_party_gone(&c->party);
    c->dead = false;
}

bool broker_awaits(const child *c) {
    return child_reads(c) && c->seat->bus_position != shared.bus->tail;
}

void broker_carry(carrier *c) {
    carry_fd(c, &commons_fd);
    carry_fd(c, &bell_fd);
    CARRY(c, last_id);
    if (!carrier_is_reading(c)) {
        router_pack(&c->out);
        return;
    }
    MUST(broker_attach(generation_current->config, &(problem){0}) == 0);
    router_unpack(c->in);
}
