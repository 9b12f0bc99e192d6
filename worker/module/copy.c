/* Writes the copies. Each is named after its bytes, appears whole, and is never replaced, so
 * workers can make the same one at once, and a profile or a core dump finds it long afterwards. */
#include "worker/module/copy.h"

#include "shared/base/hash.h"
#include "shared/base/must.h"
#include "shared/ipc/descriptor.h"
#include "shared/memory/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A copy's name can be foreseen, so whoever could write there could have the workers run anything.
 */
static int folder_check(const char *folder, problem *p) {
    struct stat status;
    struct statvfs mount;
    if (stat(folder, &status) || statvfs(folder, &mount))
        return problem_errno(p, "module_copies: cannot use %s", folder);
    if ((status.st_uid && status.st_uid != geteuid()) || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return problem_set(p,
                           "module_copies: other users can write to %s; it must be user %u's alone",
                           folder, geteuid());
    if (mount.f_flag & ST_NOEXEC)
        return problem_set(p, "module_copies: %s is mounted noexec; choose another folder", folder);
    return 0;
}

static int copy_write(const char *folder, const char *path, ferry_str bytes) {
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) return -1;
    char draft[32];
    snprintf(draft, sizeof draft, "/proc/self/fd/%d", fd);
    bool written = !fd_write_all(fd, bytes) && !fsync(fd) &&
                   (!linkat(AT_FDCWD, draft, AT_FDCWD, path, AT_SYMLINK_FOLLOW) || errno == EEXIST);
    fd_close(&fd);
    return written ? 0 : -1;
}

char *copy_module(const char *folder, const char *name, size_t index, int snapshot, problem *p) {
    if (folder_check(folder, p)) return NULL;
    /* The index counts, so that two modules with the same bytes still get globals of their own. */
    const hash_key key = {{0x9e3779b97f4a7c15 + index, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9}};
    ferry_str bytes = memfd_view(snapshot);
    char *path = must_format("%s/%s-%016" PRIx64 ".so", folder, name, hash_bytes(&key, bytes));
    if (!bytes.ptr || (access(path, F_OK) && copy_write(folder, path, bytes))) {
        problem_errno(p, "module_copies: cannot write %s", path);
        free(path);
        path = NULL;
    }
    memfd_unview(bytes);
    return path;
}
