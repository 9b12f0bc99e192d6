/* Accepts connections, and hands them to workers in batches. The master accepts only what a worker
 * has room for; the rest waits in the kernel's backlog. A TLS connection comes by twice: on its way
 * to a TLS worker, and then as that worker's parcel. */
#include "master/accept/dispatch.h"

#include "master/master.h"
#include "master/supervise/child.h"
#include "master/supervise/watchdog.h"
#include "shared/ipc/arrival.h"
#include "shared/log/log.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_HELD = 16 * ARRIVAL_BATCH, MOST_UNREAD = 8 * ARRIVAL_BATCH, LONGEST_RETRY_MS = 32 };

typedef struct held_conn {
    int fd; /* -1 once it has left */
    arrival arrival;
    listener *listener;
    child *chosen;
} held_conn;

static held_conn held[MOST_HELD];
static size_t held_count;
static uv_timer_t retry_timer;
static uint64_t retry_ms;

static uint32_t room_for_arrivals(const child *c) {
    uint32_t unread = child_unread(c);
    return unread < MOST_UNREAD ? MIN(child_room(c), MOST_UNREAD - unread) : 0;
}

static size_t room_in(generation *g) {
    size_t room = 0;
    if (!g) return 0;
    CHILD_EACH(c, g) room += room_for_arrivals(c);
    return room;
}

static size_t room_in_all(void) {
    return room_in(generation_current);
}

/* Who takes the connections of a listener that is being served. */
static generation *first_stop(const listener *l) {
    generation *g = generation_current;
    return g->config->listeners[l->index].tls.enabled ? g->tls : g;
}

/* Connections that are still to move come before those that wait, in the backlog or as parcels. */
static size_t room_for_newcomers(void) {
    size_t room = 0, promised = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO && c->state == CHILD_RETIRING)
                promised += c->seat->connections;
            if (g == generation_current) room += child_room(c);
        }
    }
    return MIN(room - MIN(room, promised), room_in_all());
}

/* Both policies go round, so that equal loads share alike. */
static child *dispatch_choose(generation *g) {
    child *best = NULL;
    for (uint32_t step = 1, seats = g->segment.seat_count; step <= seats; step++) {
        child *c = &g->children[(g->rotation + step) % seats];
        if (!room_for_arrivals(c) || (best && child_load(c) >= child_load(best))) continue;
        best = c;
        if (g->config->dispatch == DISPATCH_ROUND_ROBIN) break;
    }
    if (!best) return NULL;
    g->rotation = best->index;
    best->dispatched++;
    return best;
}

static void held_let_go(held_conn *h) {
    fd_close(&h->fd);
    listener_release(h->listener);
}

/* Sends the connection at `first`, and the later ones that are for the same worker. */
static void batch_send(size_t first) {
    child *c = held[first].chosen;
    held_conn *members[ARRIVAL_BATCH];
    arrival batch[ARRIVAL_BATCH];
    int fds[ARRIVAL_BATCH];
    unsigned count = 0;
    for (held_conn *h = &held[first]; h < held + held_count && count < ARRIVAL_BATCH; h++) {
        if (h->chosen != c) continue;
        h->chosen = NULL;
        members[count] = h;
        batch[count] = h->arrival;
        batch[count].listener =
            c->role == LAUNCH_TLS ? h->listener->id : (uint32_t)h->listener->index;
        fds[count++] = h->fd;
    }
    c->seat->dispatched = c->dispatched; /* first, so the worker never expects too few */
    if (packet_send(c->inbox[0], (ferry_str){(char *)batch, count * sizeof *batch}, fds, count))
        c->seat->dispatched = c->dispatched -= count;
    else
        while (count) held_let_go(members[--count]);
}

static void held_hand_out(void) {
    for (size_t i = 0; i < held_count; i++) {
        if (held[i].listener->index >= 0) {
            held[i].chosen = dispatch_choose(
                held[i].arrival.is_parcel ? generation_current : first_stop(held[i].listener));
        } else if (held[i].listener->fd < 0) {
            master_count(connections_dropped, 1);
            held_let_go(&held[i]);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < held_count; i++) {
        if (held[i].chosen) batch_send(i);
        if (held[i].fd >= 0) held[kept++] = held[i];
    }
    held_count = kept;
}

static void held_add(int fd, listener *l, arrival a) {
    l->references++;
    held[held_count++] = (held_conn){fd, a, l, NULL};
}

static bool held_has_room(unsigned count) {
    return held_count + ARRIVAL_BATCH <= MOST_HELD && fd_count_free(count) >= count;
}

/* Reads a batch from either end of a worker's inbox, and returns how many were in it. */
static unsigned held_receive(const child *c, int socket) {
    arrival batch[ARRIVAL_BATCH];
    packet_fds fds;
    ssize_t length = packet_receive(socket, batch, sizeof batch, &fds);
    unsigned count = length > 0 ? (unsigned)((size_t)length / sizeof *batch) : 0;
    for (unsigned i = 0; i < count; i++) {
        listener *l = c->role == LAUNCH_TLS ? listener_with_id(batch[i].listener)
                                            : c->generation->listeners[batch[i].listener];
        if (l && i < fds.count)
            held_add(packet_take_fd(&fds, i), l, batch[i]);
        else
            master_count(connections_dropped, 1);
    }
    packet_close_fds(&fds);
    return count;
}

/* While no worker has room they stay where they are, for the seat's next worker if need be. */
static void take_back(child *c) {
    generation *heir = generation_current;
    if (c->role == LAUNCH_TLS && heir && heir->tls) heir = heir->tls;
    while (child_unread(c) && room_in(heir) && held_has_room(MIN(child_unread(c), ARRIVAL_BATCH))) {
        unsigned count = held_receive(c, c->inbox[1]);
        if (!count) return;
        c->seat->dispatched = c->dispatched -= count;
        master_count(connections_taken_back, count);
        held_hand_out();
    }
}

/* When the server is stopping, they are read only to be closed. */
static void take_parcels(child *c) {
    if (!c->has_parcels) return;
    size_t left = arrival_count_waiting(c->inbox[0]);
    size_t room = master.stopping ? MOST_HELD : room_for_newcomers();
    for (; left && room && held_has_room(1) && held_receive(c, c->inbox[0]); room--) left--;
    c->has_parcels = left; /* nobody would announce them again */
    held_hand_out();
}

/* Returns whether parcels are left waiting. */
static bool inboxes_collect(void) {
    bool waiting = false;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->stalled || c->state < CHILD_READY) take_back(c);
            take_parcels(c);
            waiting |= c->has_parcels;
        }
    }
    return waiting;
}

static void retry_now(uv_timer_t *timer) {
    dispatch_pump();
}

/* Pauses that listener, or with NULL all. */
static void accept_later(listener *l) {
    if (l)
        listener_pause(l, true);
    else
        listener_pause_all(true);
    retry_ms = MIN(retry_ms * 2 + 1, LONGEST_RETRY_MS);
    master_timer_start(&retry_timer, retry_now, retry_ms);
}

void dispatch_pump(void) {
    held_hand_out();
    bool waiting = inboxes_collect();
    if (master_timer_running(&retry_timer)) return;
    if (held_count || waiting || (retry_ms && !room_in_all()))
        accept_later(NULL);
    else
        listener_pause_all(false);
}

static peer peer_from(const struct sockaddr_storage *address) {
    peer p = {.family = address->ss_family};
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    if (p.family == AF_INET) memcpy(p.address, &v4->sin_addr, sizeof v4->sin_addr);
    if (p.family == AF_INET6) memcpy(p.address, &v6->sin6_addr, sizeof v6->sin6_addr);
    if (p.family == AF_INET || p.family == AF_INET6) p.port = ntohs(v4->sin_port);
    return p;
}

static void note_no_room(generation *g) {
    CHILD_EACH(c, g) {
        if (child_has_connections(c) && (c->state != CHILD_READY || c->stalled || child_room(c)) &&
            c->state != CHILD_ABSENT)
            return;
    }
    log_limited(FERRY_WARN,
                "every worker is at max_connections or its descriptor limit; new connections wait");
    master_count(accept_pauses, 1);
}

/* In a stream of new connections, each would have the master interrupt a worker that shares its
 * CPU, for a batch of one. Letting that worker go first idles nothing, and the batches grow. */
static void yield_to_busy_worker(void) {
    static uint64_t last_accept;
    bool streaming = uv_now(master.loop) - last_accept <= 1, interrupted = false;
    last_accept = uv_now(master.loop);
    if (!streaming || !generation_current) return;
    int cpu = sched_getcpu();
    CHILD_EACH(c, generation_current) {
        bool busy = (c->seat->turn & 1) || child_unread(c);
        interrupted |= c->role == LAUNCH_IO && busy && c->seat->bell.cpu == cpu;
    }
    if (interrupted) sched_yield();
}

bool dispatch_accept(listener *l) {
    yield_to_busy_worker();
    size_t room = room_for_newcomers();
    generation *takers = room ? first_stop(l) : generation_current;
    size_t most = held_count ? 0 : MIN(MIN(room, room_in(takers)), ARRIVAL_BATCH);
    if (!most && !held_count) note_no_room(takers);
    int cause = 0;
    while (held_count < most && !cause) {
        struct sockaddr_storage from = {0};
        socklen_t length = sizeof from;
        int fd = accept4(l->fd, (struct sockaddr *)&from, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0)
            held_add(fd, l, (arrival){.peer = peer_from(&from)});
        else
            cause = errno;
    }
    size_t accepted = most ? held_count : 0;
    master_count(connections_accepted, accepted);
    held_hand_out();
    watchdog_hurry();

    /* Any other cause may leave the listener readable, and would be met again at once. */
    bool shortage =
        !accepted && cause && cause != EAGAIN && cause != EINTR && cause != ECONNABORTED;
    if (shortage) {
        log_limited(FERRY_WARN, "cannot accept: %s; new connections wait", strerror(cause));
        master_count(accept_pauses, 1);
    }
    if (shortage || !most || held_count)
        accept_later(takers->kind == GENERATION_TLS && !held_count ? l : NULL);
    else
        retry_ms = 0;
    return accepted && cause != EAGAIN;
}

void dispatch_accept_all(void) {
    LIST_EACH(listener, l, &listeners, link) {
        for (int i = 0; l->index >= 0 && i < SOMAXCONN / ARRIVAL_BATCH && room_in_all(); i++)
            if (!dispatch_accept(l)) break;
    }
}

bool dispatch_is_empty(void) {
    return !held_count;
}

bool dispatch_has_stranded(const generation *g) {
    for (uint32_t i = 0; i < g->segment.seat_count && !master.stopping; i++)
        if (child_unread(&g->children[i]) || g->children[i].has_parcels) return true;
    return false;
}
