/* Descriptors: lists of them, their fate at exec, and how many more there is room for. */
#include "shared/ipc/descriptor.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

int fd_list_pack(fd_list fds, ferry_out *out) {
    int result = ferry_put_array(out, (uint32_t)fds.count);
    for (size_t i = 0; i < fds.count; i++) result = ferry_put_int(out, fds.fd[i]);
    return result;
}

fd_list fd_list_unpack(ferry_in *in) {
    fd_list fds = {.count = ferry_get_array(in)};
    fds.fd = must_alloc(fds.count * sizeof *fds.fd);
    for (size_t i = 0; i < fds.count; i++) fds.fd[i] = ferry_get_i32(in);
    return fds;
}

void fd_list_close(fd_list *fds) {
    for (size_t i = 0; i < fds->count; i++) fd_close(&fds->fd[i]);
    free(fds->fd);
    *fds = (fd_list){0};
}

void fd_set_inherited(int fd, bool inherited) {
    if (fd >= 0) fcntl(fd, F_SETFD, inherited ? 0 : FD_CLOEXEC);
}

void fd_close(int *fd) {
    int cause = errno;
    if (*fd >= 0) close(*fd);
    *fd = -1;
    errno = cause;
}

int fd_write_all(int fd, ferry_str bytes) {
    while (bytes.len) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.ptr, bytes.len));
        if (written < 0) return -1;
        bytes = text_after(bytes, (size_t)written);
    }
    return 0;
}

enum { WINDOW = 32 };

/* poll takes an O_PATH descriptor for a closed one, so where any is in use, each is asked again. */
static unsigned window_count_free(const struct pollfd *window, unsigned count) {
    unsigned unknown = 0, closed = 0;
    for (unsigned i = 0; i < count; i++) unknown += window[i].revents == POLLNVAL;
    if (unknown == WINDOW) return WINDOW;
    for (unsigned i = 0; i < count; i++)
        closed += window[i].revents == POLLNVAL && fcntl(window[i].fd, F_GETFD) < 0;
    return closed;
}

/* The highest numbers are the last to be used, so one poll nearly always does. */
unsigned fd_count_free(unsigned enough) {
    struct pollfd window[WINDOW];
    unsigned found = 0;
    for (int next = getdtablesize(); next > 0 && found < enough;) {
        unsigned count = 0;
        while (next > 0 && count < WINDOW) window[count++] = (struct pollfd){.fd = --next};
        if (TEMP_FAILURE_RETRY(poll(window, count, 0)) < 0) break;
        found += window_count_free(window, count);
    }
    return found;
}
