/* Makes listening sockets. */
#include "master/accept/bind.h"

#include "master/service/activation.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int unix_clear_path(const struct sockaddr_un *address, socklen_t length, int type,
                           const char *name, problem *p) {
    struct stat status;
    if (lstat(address->sun_path, &status)) return 0;
    if (!S_ISSOCK(status.st_mode))
        return problem_set(p, "cannot listen on %s: the path exists, and is not a socket", name);
    int probe = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0) return problem_errno(p, "cannot listen on %s", name);
    bool dead = connect(probe, (const struct sockaddr *)address, length) && errno == ECONNREFUSED;
    close(probe);
    if (!dead) return problem_set(p, "cannot listen on %s: it is in use by a running server", name);
    unlink(address->sun_path);
    return 0;
}

int bind_socket(const struct sockaddr_storage *address, socklen_t length, int type,
                const char *name, problem *p) {
    static const int on = 1;
    int family = address->ss_family;
    int passed = activation_find(address, type);
    if (passed < 0 && family == AF_UNIX &&
        unix_clear_path((const struct sockaddr_un *)address, length, type, name, p))
        return -1;
    int fd = passed >= 0 ? fcntl(passed, F_DUPFD_CLOEXEC, 0)
                         : socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* accepted sockets inherit it */
        if (family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    }
    if (fd >= 0 && passed >= 0) return fd;
    if (fd >= 0 && !bind(fd, (const struct sockaddr *)address, length) && !listen(fd, SOMAXCONN))
        return fd;
    problem_errno(p, "cannot listen on %s", name);
    if (fd >= 0) close(fd);
    return -1;
}

const char *bind_path(const struct sockaddr_storage *address) {
    return address->ss_family == AF_UNIX ? ((const struct sockaddr_un *)address)->sun_path : "";
}

uint64_t bind_file_identity(const char *path) {
    struct stat status;
    return lstat(path, &status) ? 0 : status.st_ino;
}

void bind_unlink(const char *path, uint64_t identity) {
    if (identity && !activation_owns_path(path) && bind_file_identity(path) == identity)
        unlink(path);
}
