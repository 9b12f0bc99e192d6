/* Blocking connects and waits, with a time limit. */
#include "master/cli/dial.h"

#include "shared/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

/* The connect blocks because a Unix socket with a full backlog cannot be polled for room. */
int dial(const struct sockaddr_storage *address, socklen_t length, int type, uint64_t timeout) {
    int fd = socket(address->ss_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0) return -1;
    struct timeval limit = {(time_t)(timeout / 1000), (suseconds_t)(timeout % 1000 * 1000)};
    if (!setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) &&
        !connect(fd, (const struct sockaddr *)address, length))
        return fd;
    int cause = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
    close(fd);
    errno = cause;
    return -1;
}

int dial_wait(int fd, short events, uint64_t deadline) {
    struct pollfd watched = {.fd = fd, .events = events};
    for (uint64_t now = clock_ms(); !deadline || now < deadline; now = clock_ms())
        if (poll(&watched, 1, deadline ? (int)(deadline - now) : -1) > 0) return watched.revents;
    return 0;
}
