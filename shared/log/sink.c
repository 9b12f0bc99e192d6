/* Writes to a destination that may be full, slow or gone. Any thread and any signal handler may be
 * here at once, so all that changes is atomic. */
#include "shared/log/sink.h"

#include "shared/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

/* A terminal refuses a line while another process writes one, and a reader may only be waiting for
 * the CPU. So a process waits for room, but only for this much of each second. */
enum { PATIENCE_US = 5000, LAST_PATIENCE_US = 250000 };
enum { PIPE_BYTES = 1 << 20 };

static _Atomic int sink = STDERR_FILENO;
static _Atomic bool mid_line;
static _Atomic uint64_t patience = PATIENCE_US, waited, waited_in_second;

/* O_NONBLOCK is shared with every process that has inherited the descriptor, such as the user's
 * shell. Opening it again gives a private one, except for a socket or another user's pipe. */
void sink_unblock_stderr(void) {
    struct stat status;
    int flags = fcntl(STDERR_FILENO, F_GETFL);
    if (fstat(STDERR_FILENO, &status) || S_ISREG(status.st_mode)) return;
    int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (own >= 0) {
        dup2(own, STDERR_FILENO);
        close(own);
    } else {
        fcntl(STDERR_FILENO, F_SETFL, flags | O_NONBLOCK);
    }
    sink_widen(STDERR_FILENO);
}

void sink_widen(int fd) {
    int size = fcntl(fd, F_GETPIPE_SZ);
    if (size > 0 && size < PIPE_BYTES) fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
}

void sink_use(int fd) {
    sink = fd;
}

void sink_linger(void) {
    patience = LAST_PATIENCE_US;
}

/* Returns whether to try again. */
static bool sink_wait(void) {
    uint64_t began = clock_ns(), second = began / 1000000000;
    if (atomic_exchange(&waited_in_second, second) != second) waited = 0;
    uint64_t spent = waited;
    if (spent >= patience) return false;
    struct timespec most = {.tv_nsec = (long)(patience - spent) * 1000};
    int ready = ppoll(&(struct pollfd){.fd = sink, .events = POLLOUT}, 1, &most, NULL);
    waited += (clock_ns() - began) / 1000 + 1;
    return ready != 0;
}

static size_t sink_send(ferry_str bytes) {
    size_t sent = 0;
    while (sent < bytes.len) {
        int fd = sink;
        ssize_t length = TEMP_FAILURE_RETRY(write(fd, bytes.ptr + sent, bytes.len - sent));
        if (length > 0)
            sent += (size_t)length;
        else if (length < 0 && errno == EPIPE && fd != STDERR_FILENO)
            sink = STDERR_FILENO;
        else if (length == 0 || errno != EAGAIN || !sink_wait())
            break;
    }
    if (sent && bytes.ptr[sent - 1] != '\n') mid_line = true;
    return sent;
}

/* A full disk or a terminal can take part of a line. The next one does not run on from it. */
size_t sink_write(ferry_str lines) {
    if (atomic_exchange(&mid_line, false) && !sink_send(FERRY_STR("\n"))) {
        mid_line = true;
        return 0;
    }
    return sink_send(lines);
}
