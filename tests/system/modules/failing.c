/* Preloaded to make system calls fail. The test writes a plan into the file that FAILING_PLAN
 * names, and every process of the server follows it from then on. It also counts two refusals that
 * come from the kernel itself. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC visibility push(default)

/* In place of an error: the call takes only a part of its bytes. */
enum { SHORT = -1 };

static struct {
    _Atomic uint32_t percent; /* of the calls fail, and so with 0 none */
    _Atomic uint32_t calls, failures;
    int32_t error;
    uint32_t only_master;
    char name[32];
    _Atomic uint32_t too_many_references, truncations;
} * plan;

static bool is_master;

/* The plan may have several names, with commas. */
static bool plan_names(const char *name) {
    const char *at = strstr(plan->name, name);
    return at && (at == plan->name || at[-1] == ',') && strchr(",", at[strlen(name)]);
}

/* Sets errno if it returns true. The first call always fails. */
static bool fails(const char *name) {
    if (!plan || !plan->percent || !plan_names(name) || (plan->only_master && !is_master))
        return false;
    uint32_t mixed = plan->calls++ * 2654435761U;
    if ((mixed ^ mixed >> 15) * 2246822519U / 65536 % 100 >= plan->percent) return false;
    plan->failures++;
    errno = plan->error;
    return true;
}

__attribute__((constructor)) static void plan_map(void) {
    int fd = open(getenv("FAILING_PLAN"), O_RDWR | O_CLOEXEC); /* NOLINT */
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED) abort();
    close(fd);
    is_master = getsid(0) == getpid();
    while (fails("start")) usleep(2000); /* holds a new process before its main */
}

static bool transfer_fails(const char *name, int fd, mode_t type, size_t *size) {
    struct stat status;
    if (!plan || !plan->percent || fstat(fd, &status) || (status.st_mode & S_IFMT) != type ||
        !fails(name))
        return false;
    if (errno != SHORT) return true;
    *size = (*size + 2) / 3;
    return false;
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

#define FAILING(type, name, parameters, ...)                                                       \
    type name parameters {                                                                         \
        return fails(#name) ? -1 : REAL(name)(__VA_ARGS__);                                        \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
FAILING(int, accept4, (int fd, __SOCKADDR_ARG from, socklen_t *size, int flags), fd, from, size,
        flags)
FAILING(int, socketpair, (int domain, int type, int protocol, int pair[2]), domain, type, protocol,
        pair)
FAILING(int, memfd_create, (const char *name, unsigned flags), name, flags)
FAILING(int, ftruncate, (int fd, off_t size), fd, size)
FAILING(int, eventfd, (unsigned count, int flags), count, flags)
FAILING(int, poll, (struct pollfd * fds, nfds_t count, int timeout), fds, count, timeout)
FAILING(pid_t, fork, (void), )

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    if (fails("sendmsg")) return -1;
    ssize_t length = REAL(sendmsg)(fd, message, flags);
    if (length < 0 && errno == ETOOMANYREFS) plan->too_many_references++;
    return length;
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    if (fails("recvmsg")) return -1;
    ssize_t length = REAL(recvmsg)(fd, message, flags);
    if (length >= 0 && (message->msg_flags & MSG_CTRUNC)) plan->truncations++;
    return length;
}

int open(const char *path, int flags, ...) {
    va_list args;
    va_start(args, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
    va_end(args);
    return fails("open") ? -1 : REAL(open)(path, flags, mode);
}

/* Only a copy of a descriptor can fail. */
int fcntl(int fd, int command, ...) {
    va_list args;
    va_start(args, command);
    void *argument = va_arg(args, void *);
    va_end(args);
    return command == F_DUPFD_CLOEXEC && fails("fcntl") ? -1 : REAL(fcntl)(fd, command, argument);
}

/* Only that of a file, which leaves the allocators alone. */
void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    return fd >= 0 && fails("mmap") ? MAP_FAILED
                                    : REAL(mmap)(at, size, protection, flags, fd, offset);
}

ssize_t send(int fd, const void *bytes, size_t size, int flags) {
    return transfer_fails("send", fd, S_IFSOCK, &size) ? -1 : REAL(send)(fd, bytes, size, flags);
}

ssize_t write(int fd, const void *bytes, size_t size) {
    bool failed = transfer_fails("write", fd, S_IFREG, &size) ||
                  transfer_fails("write to a socket", fd, S_IFSOCK, &size) ||
                  transfer_fails("write to a pipe", fd, S_IFIFO, &size);
    return failed ? -1 : REAL(write)(fd, bytes, size);
}

ssize_t read(int fd, void *bytes, size_t size) {
    return transfer_fails("read", fd, S_IFREG, &size) ? -1 : REAL(read)(fd, bytes, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
