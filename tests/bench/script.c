/* Maps a script's files into memory. */
#include "tests/bench/script.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct bytes bytes_load(const char *directory, const char *exchange, const char *part) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%s", directory, exchange, part);
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status)) err(1, "%s", path);
    size_t size = (size_t)status.st_size;
    char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (data == MAP_FAILED) err(1, "%s", path);
    close(fd);
    return (struct bytes){data, size};
}

static struct exchange exchange_load(const char *directory, const char *name) {
    return (struct exchange){bytes_load(directory, name, "request"),
                             bytes_load(directory, name, "reply"),
                             bytes_load(directory, name, "mask")};
}

struct script script_load(const char *directory) {
    return (struct script){exchange_load(directory, "greeting"), exchange_load(directory, "batch")};
}
