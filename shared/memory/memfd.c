/* Sealed anonymous files. The seals mean that no holder can cause another a SIGBUS. */
#include "shared/memory/memfd.h"

#include "shared/ipc/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

/* With vm.memfd_noexec set, a mode that lets anyone execute is refused. The loader needs none. */
static int memfd_seal(int fd, bool filled, int seals) {
    if (filled && fchmod(fd, S_IRUSR | S_IWUSR) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0)
        return fd;
    fd_close(&fd);
    return -1;
}

/* The kernel takes a name of at most 249 bytes, and a module's file may have a longer one. */
static int memfd_open(const char *name) {
    char label[250];
    snprintf(label, sizeof label, "%s", name);
    return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

int memfd_zeroed(const char *name, size_t size) {
    int fd = memfd_open(name);
    return fd < 0 ? -1 : memfd_seal(fd, ftruncate(fd, (off_t)size) == 0, SIZE_SEALS);
}

int memfd_constant(const char *name, ferry_str bytes) {
    int fd = memfd_open(name);
    return fd < 0 ? -1 : memfd_seal(fd, !fd_write_all(fd, bytes), SIZE_SEALS | F_SEAL_WRITE);
}

size_t memfd_size(int fd) {
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    errno = EINVAL;
    return seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &status) ? (size_t)status.st_size
                                                                        : 0;
}

void *memfd_map(int fd, size_t size) {
    if (memfd_size(fd) != size) return NULL;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED) return NULL;
    madvise(memory, size, MADV_DONTDUMP); /* a core dump would fill in every untouched page */
    return memory;
}

ferry_str memfd_view(int fd) {
    size_t size = memfd_size(fd);
    void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    return memory == MAP_FAILED ? (ferry_str){0} : (ferry_str){memory, size};
}

void memfd_unview(ferry_str view) {
    if (view.ptr) munmap((void *)view.ptr, view.len);
}
