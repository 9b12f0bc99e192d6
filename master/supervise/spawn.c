/* Starts processes with fork and exec, so that they are reaped the same way before and after the
 * master re-executes itself. The master has one thread, so the child may use the C library. */
#include "master/supervise/spawn.h"

#include "master/log/relay.h"
#include "master/master.h"
#include "master/service/identity.h"
#include "master/service/notify.h"
#include "shared/codec/writer.h"
#include "shared/log/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t spawn_fork(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t pid = fork();
    if (pid) sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

/* Signals to the master's group then interrupt no task and end none of a module's children. With no
 * controlling terminal, being in the background cannot get the group stopped for using one. */
static void group_leave(void) {
    setpgid(0, 0);
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0) ioctl(terminal, TIOCNOTTY);
    fd_close(&terminal);
}

static _Noreturn void become_worker(const snapshot *s, const launch *orders, int socket) {
    log_divert(log_emit); /* the workers' lines are the master's to copy */
    if (orders->role != LAUNCH_CHECK) group_leave();
    launch_set_inherited(orders, true);
    fd_set_inherited(socket, true);
    unsetenv(NOTIFY_VARIABLE);
    setenv(LAUNCH_SOCKET_VARIABLE, must_format("%d", socket), true);
    if (*s->library_path && orders->modules.count) {
        const char *outer = getenv("LD_LIBRARY_PATH");
        if (!outer) outer = "";
        setenv(LAUNCH_PATH_VARIABLE, outer, true);
        setenv("LD_LIBRARY_PATH", must_format("%s%s%s", outer, *outer ? ":" : "", s->library_path),
               true);
    }
    char *argv[] = {"ferry", "worker", (char *)launch_role_name(orders->role), NULL};
    if (!identity_assume(&s->identity)) fexecve(s->executable, argv, environ);
    log_error("cannot run a worker%s%s: %s", s->config->user ? " as " : "",
              s->config->user ? s->config->user : "", strerror(errno));
    _exit(LAUNCH_EXIT_FAILED);
}

pid_t spawn_worker(const snapshot *s, launch orders, channel **control, channel_receiver *receiver,
                   void *arg, problem *p) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair))
        return problem_errno(p, "cannot start a worker");
    orders.config = s->config;
    orders.log = relay_inlet();
    if (orders.role != LAUNCH_TLS) orders.modules = s->modules;
    ferry_out hello = {0};
    launch_pack(&orders, &hello);
    *control = channel_new(master.loop, pair[0], receiver, arg);
    pid_t pid = channel_send(*control, MESSAGE_HELLO, &hello, NULL, 0) ? -1 : spawn_fork();
    if (pid == 0) become_worker(s, &orders, pair[1]);
    if (pid < 0) {
        problem_errno(p, "cannot start a worker");
        channel_free(*control);
        *control = NULL;
    }
    writer_free(&hello);
    close(pair[1]);
    return pid;
}

const char *spawn_describe_end(int wait_status) {
    static char text[64];
    const char *name = WIFSIGNALED(wait_status) ? sigabbrev_np(WTERMSIG(wait_status)) : NULL;
    if (name)
        snprintf(text, sizeof text, "was killed by SIG%s", name);
    else if (WIFSIGNALED(wait_status))
        snprintf(text, sizeof text, "was killed by signal %d", WTERMSIG(wait_status));
    else
        snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(wait_status));
    return text;
}
