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

/* The highest numbers are the last to be used, so one poll nearly always finds them all free.
 * It takes an O_PATH descriptor for a closed one, though, so nearer the limit each is checked. */
unsigned fd_count_free(unsigned enough) {
    struct pollfd window[32];
    unsigned found = 0;
    for (int limit = getdtablesize(), next = limit; next > 0 && found < enough;) {
        unsigned count = 0, unknown = 0;
        bool highest = next == limit;
        while (next > 0 && count < COUNT_OF(window))
            window[count++] = (struct pollfd){.fd = --next};
        if (TEMP_FAILURE_RETRY(poll(window, count, 0)) < 0) break;
        for (unsigned i = 0; i < count; i++) unknown += window[i].revents == POLLNVAL;
        if (highest && unknown == count && unknown >= enough) return unknown;
        for (unsigned i = 0; i < count; i++)
            found += window[i].revents == POLLNVAL && fcntl(window[i].fd, F_GETFD) < 0;
    }
    return found;
}
