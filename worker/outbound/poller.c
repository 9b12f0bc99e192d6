/* An epoll set inside the loop. Unlike uv_poll it reports a bad descriptor rather than abort, and
 * leaves the descriptor's flags alone. An event names its watch by number, so a module that closes
 * a descriptor too early cannot cause a call on freed memory. */
#include "worker/outbound/poller.h"

#include "shared/base/must.h"
#include "worker/loop/loop.h"

#include <string.h>
#include <sys/epoll.h>

enum { EVENTS_PER_TURN = 256 };

static int set = -1;
static uv_poll_t set_poll;
static poller **by_fd;
static size_t room;
static uint32_t last_serial;

poller *poller_find(int fd) {
    return fd >= 0 && (size_t)fd < room ? by_fd[fd] : NULL;
}

static void poller_list(poller *p) {
    if ((size_t)p->fd >= room) {
        size_t grown = power_of_two_from((size_t)p->fd + 1);
        by_fd = must_resize(by_fd, grown * sizeof(poller *));
        memset(by_fd + room, 0, (grown - room) * sizeof(poller *));
        room = grown;
    }
    by_fd[p->fd] = p;
}

/* Closing a descriptor takes it out of the set, and its number may be in use again since. */
static int poller_tell_kernel(const poller *p, int events) {
    struct epoll_event event = {.events = (events & FERRY_READABLE ? EPOLLIN : 0) |
                                          (events & FERRY_WRITABLE ? EPOLLOUT : 0),
                                .data.u64 = (uint64_t)p->serial << 32 | (uint32_t)p->fd};
    if (p->events && !epoll_ctl(set, EPOLL_CTL_MOD, p->fd, &event)) return 0;
    return epoll_ctl(set, EPOLL_CTL_ADD, p->fd, &event);
}

int poller_watch(poller *p, int events) {
    if (!p->serial) p->serial = (last_serial += 2) | 1;
    if (events && poller_tell_kernel(p, events)) return -1;
    if (!events && p->events) epoll_ctl(set, EPOLL_CTL_DEL, p->fd, NULL);
    p->events = events;
    poller_list(p);
    return 0;
}

void poller_stop(poller *p) {
    if (poller_find(p->fd) == p) {
        poller_watch(p, 0);
        by_fd[p->fd] = NULL;
    }
    p->serial = p->events = 0;
}

static void set_ready(uv_poll_t *poll, int status, int unused) {
    struct epoll_event ready[EVENTS_PER_TURN];
    loop_wake();
    int count = epoll_wait(set, ready, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        poller *p = poller_find((int)(uint32_t)ready[i].data.u64);
        if (!p || p->serial != ready[i].data.u64 >> 32) continue;
        uint32_t seen = ready[i].events, broken = EPOLLERR | EPOLLHUP;
        int events = (seen & (EPOLLIN | broken) ? FERRY_READABLE : 0) |
                     (seen & (EPOLLOUT | broken) ? FERRY_WRITABLE : 0);
        if (events & p->events) p->ready(p, events & p->events);
    }
}

bool poller_is_available(void) {
    return set >= 0;
}

int poller_start(problem *p) {
    set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0) return problem_errno(p, "cannot make an epoll set");
    MUST(uv_poll_init(loop_uv(), &set_poll, set) == 0);
    return uv_poll_start(&set_poll, UV_READABLE, set_ready);
}
