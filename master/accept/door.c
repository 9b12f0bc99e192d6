/* Accepts one client in each turn of the master's loop, and waits out a shortage of descriptors. */
#include "master/accept/door.h"

#include "master/accept/bind.h"
#include "master/master.h"

#include <errno.h>

enum { SHORTAGE_RETRY_MS = 100 };

static void door_resume(uv_timer_t *timer);

static void door_accept(uv_poll_t *poll, int status, int events) {
    door *d = CONTAINER_OF(poll, door, poll);
    int client = accept4(d->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client >= 0) {
        d->admit(client);
    } else if (errno != EAGAIN) {
        uv_poll_stop(poll);
        master_timer_start(&d->shortage, door_resume, SHORTAGE_RETRY_MS);
    }
}

static void door_resume(uv_timer_t *timer) {
    uv_poll_start(&CONTAINER_OF(timer, door, shortage)->poll, UV_READABLE, door_accept);
}

static void door_watch(door *d) {
    MUST(uv_poll_init(master.loop, &d->poll, d->fd) == 0);
    uv_poll_start(&d->poll, UV_READABLE, door_accept);
}

int door_open(door *d, const struct sockaddr_storage *address, socklen_t length, int type,
              const char *name, problem *p) {
    if ((d->fd = bind_socket(address, length, type, name, p)) < 0) return FERRY_EFAILED;
    if (address->ss_family == AF_UNIX) {
        d->path = must_format("%s", bind_path(address));
        d->file_identity = bind_file_identity(d->path);
    }
    door_watch(d);
    return 0;
}

void door_remove(const door *d) {
    if (d->path) bind_unlink(d->path, d->file_identity);
}

bool door_carry(carrier *c, door *d) {
    if (carry_fd(c, &d->fd) < 0) return false;
    carry_string(c, &d->path);
    CARRY(c, d->file_identity);
    if (carrier_is_reading(c)) door_watch(d);
    return true;
}
