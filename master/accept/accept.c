/* The master accepts only what a worker has room for; the rest waits in the kernel's backlog.
 * Nothing announces that there is room again, so a pause ends by a timer. */
#include "master/accept/accept.h"

#include "master/accept/dispatch.h"
#include "master/master.h"
#include "master/supervise/child.h"
#include "master/supervise/watchdog.h"
#include "shared/log/log.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/param.h>

enum { LONGEST_RETRY_MS = 32 };

static uv_timer_t retry_timer;
static uint64_t retry_ms; /* 0 unless the last attempt ended in a pause */

static void retry_now(uv_timer_t *timer) {
    accept_advance();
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

void accept_advance(void) {
    bool waiting = dispatch_pump();
    if (master_timer_running(&retry_timer)) return;
    if (waiting || (retry_ms && !dispatch_room(generation_current)))
        accept_later(NULL);
    else
        listener_pause_all(false);
}

/* A worker that is starting, stalled or behind with its inbox is not full: it will soon take more.
 */
static void warn_if_all_are_full(generation *g) {
    CHILD_EACH(c, g) {
        if (!child_has_connections(c) || c->state == CHILD_ABSENT) continue;
        if (c->state != CHILD_READY || c->stalled || child_room(c)) return;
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

/* Returns how many may be accepted now. If that is none, it has paused. Full TLS workers pause only
 * the listener that needs them. */
static size_t room_or_pause(listener *l) {
    if (!dispatch_hand_out()) {
        accept_later(NULL);
        return 0;
    }
    size_t room = dispatch_room_for_newcomers();
    generation *takers = room ? dispatch_first_stop(l) : generation_current;
    room = MIN(room, dispatch_room(takers));
    if (room) return MIN(room, ARRIVAL_BATCH);
    warn_if_all_are_full(takers);
    accept_later(takers->kind == GENERATION_TLS ? l : NULL);
    return 0;
}

/* Returns 0, or the errno. */
static int accept_one(listener *l) {
    struct sockaddr_storage from = {0};
    socklen_t length = sizeof from;
    int fd = accept4(l->fd, (struct sockaddr *)&from, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) return errno;
    dispatch_hold(fd, l, (arrival){.peer = peer_from(&from)});
    return 0;
}

bool accept_batch(listener *l) {
    yield_to_busy_worker();
    watchdog_hurry();
    size_t room = room_or_pause(l), accepted = 0;
    if (!room) return false;
    int cause = 0;
    while (accepted < room && !(cause = accept_one(l))) accepted++;
    master_count(connections_accepted, accepted);

    /* Any other cause may leave the listener readable, and would be met again at once. */
    bool shortage = !accepted && cause != EAGAIN && cause != EINTR && cause != ECONNABORTED;
    if (shortage) {
        log_limited(FERRY_WARN, "cannot accept: %s; new connections wait", strerror(cause));
        master_count(accept_pauses, 1);
    }
    if (dispatch_hand_out() && !shortage)
        retry_ms = 0;
    else
        accept_later(NULL);
    return accepted && cause != EAGAIN;
}

void accept_all(void) {
    LIST_EACH(listener, l, &listeners, link) {
        for (int i = 0; l->index >= 0 && i < SOMAXCONN / ARRIVAL_BATCH; i++)
            if (!dispatch_room(generation_current) || !accept_batch(l)) break;
    }
}
