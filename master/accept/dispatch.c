/* A connection is held here from its accept until it is in a worker's inbox, which is usually at
 * once. A TLS connection comes by twice: on its way to a TLS worker, and then as a parcel, which is
 * the socket with the traffic keys that the handshake has made. */
#include "master/accept/dispatch.h"

#include "master/master.h"
#include "master/supervise/child.h"

#include <sys/param.h>

enum { MOST_HELD = 16 * ARRIVAL_BATCH, MOST_UNREAD = 8 * ARRIVAL_BATCH };

typedef struct held_conn {
    int fd; /* -1 once it has left */
    arrival arrival;
    listener *listener;
    child *chosen; /* only while it is being handed out */
} held_conn;

static held_conn held[MOST_HELD];
static size_t held_count;

static uint32_t room_for_arrivals(const child *c) {
    uint32_t unread = child_unread(c);
    return unread < MOST_UNREAD ? MIN(child_room(c), MOST_UNREAD - unread) : 0;
}

size_t dispatch_room(generation *g) {
    size_t room = 0;
    if (!g) return 0;
    CHILD_EACH(c, g) room += room_for_arrivals(c);
    return room;
}

generation *dispatch_first_stop(const listener *l) {
    generation *g = generation_current;
    return g->config->listeners[l->index].tls.enabled ? g->tls : g;
}

/* Connections that are still to move come before those that wait, in the backlog or as parcels. */
size_t dispatch_room_for_newcomers(void) {
    size_t room = 0, promised = 0;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->role == LAUNCH_IO && c->state == CHILD_RETIRING)
                promised += c->seat->connections;
            if (g == generation_current) room += child_room(c);
        }
    }
    return MIN(room - MIN(room, promised), dispatch_room(generation_current));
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

/* A connection of a listener that is open but not served stays: a failed reload serves it again. */
bool dispatch_hand_out(void) {
    for (size_t i = 0; i < held_count; i++) {
        if (held[i].listener->index >= 0) {
            held[i].chosen =
                dispatch_choose(held[i].arrival.is_parcel ? generation_current
                                                          : dispatch_first_stop(held[i].listener));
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
    return !kept;
}

void dispatch_hold(int fd, listener *l, arrival a) {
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
            dispatch_hold(packet_take_fd(&fds, i), l, batch[i]);
        else
            master_count(connections_dropped, 1);
    }
    packet_close_fds(&fds);
    return count;
}

/* Empties a dead or stalled worker's inbox. While no other has room, the connections stay there,
 * for the seat's next worker if need be. */
static void take_back(child *c) {
    generation *heir = generation_current;
    if (c->role == LAUNCH_TLS && heir && heir->tls) heir = heir->tls;
    while (child_unread(c) && dispatch_room(heir) &&
           held_has_room(MIN(child_unread(c), ARRIVAL_BATCH))) {
        unsigned count = held_receive(c, c->inbox[1]);
        if (!count) return;
        c->seat->dispatched = c->dispatched -= count;
        master_count(connections_taken_back, count);
        dispatch_hand_out();
    }
}

/* While the server stops, parcels are read only to be closed. */
static void take_parcels(child *c) {
    if (!c->has_parcels) return;
    size_t left = arrival_count_waiting(c->inbox[0]);
    size_t room = master.stopping ? MOST_HELD : dispatch_room_for_newcomers();
    for (; left && room && held_has_room(1) && held_receive(c, c->inbox[0]); room--) left--;
    c->has_parcels = left; /* the worker does not announce the rest again */
    dispatch_hand_out();
}

bool dispatch_pump(void) {
    dispatch_hand_out();
    bool parcels_wait = false;
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->stalled || c->state < CHILD_READY) take_back(c);
            take_parcels(c);
            parcels_wait |= c->has_parcels;
        }
    }
    return held_count || parcels_wait;
}

bool dispatch_is_empty(void) {
    return !held_count;
}

bool dispatch_has_stranded(const generation *g) {
    for (uint32_t i = 0; i < g->segment.seat_count && !master.stopping; i++)
        if (child_unread(&g->children[i]) || g->children[i].has_parcels) return true;
    return false;
}
