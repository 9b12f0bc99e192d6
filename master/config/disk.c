/* Only regular files are read: a pipe would block the master, and be empty at the next reload. */
#include "master/config/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 4096 };

static const char *disk_read_open(int fd, size_t most, buffer *content) {
    struct stat status;
    if (fstat(fd, &status)) return strerror(errno);
    if (!S_ISREG(status.st_mode)) return "it is not a regular file";
    /* The size is only a guess, since the file may be growing. */
    size_t room = MIN((size_t)status.st_size, most) + PIECE_BYTES;
    for (; buffer_length(content) <= most; room = PIECE_BYTES) {
        char *at = buffer_reserve(content, room);
        if (!at) return "it does not fit in memory";
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, at, room));
        if (length <= 0) return length ? strerror(errno) : NULL;
        buffer_commit(content, (size_t)length);
    }
    return NULL;
}

const char *disk_read(const char *path, size_t most, buffer *content) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return strerror(errno);
    const char *why = disk_read_open(fd, most, content);
    close(fd);
    return why;
}
