/* A worker's signals, environment and descriptor table. */
#include "worker/process.h"

#include "shared/base/must.h"
#include "shared/ipc/launch.h"
#include "worker/loop/report.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PLANNED_DESCRIPTORS = 16384 };

/* The loop learns of it from the control socket. This is for a worker that is stuck. */
static void on_master_death(int number) {
    signal(SIGALRM, SIG_DFL);
    alarm(PROCESS_ORPHAN_MS / 1000 + 1);
}

static void environment_restore(void) {
    const char *outer = getenv(LAUNCH_PATH_VARIABLE);
    if (outer && *outer)
        setenv("LD_LIBRARY_PATH", outer, true);
    else if (outer)
        unsetenv("LD_LIBRARY_PATH");
    unsetenv(LAUNCH_PATH_VARIABLE);
    unsetenv(LAUNCH_SOCKET_VARIABLE);
}

static void on_nothing(int number) {
}

/* Each gets a handler, since SIG_IGN would pass on to the programs that a module runs. */
static void signals_disarm(void) {
    static const int harmless[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                   SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    const struct sigaction nothing = {.sa_handler = on_nothing, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) sigaction(harmless[i], &nothing, NULL);
}

/* The kernel says nothing of a parent that is dead already. The master made the socket. */
static void master_watch(int socket) {
    signal(SIGPWR, on_master_death);
    prctl(PR_SET_PDEATHSIG, SIGPWR);
    struct ucred maker;
    if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker}) &&
        maker.pid != getppid())
        on_master_death(SIGPWR);
}

void process_prepare(int socket) {
    fd_set_inherited(socket, false);
    signals_disarm();
    master_watch(socket);
    prctl(PR_SET_NAME, "ferry");
    report_start();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    environment_restore();

    /* Once a module has started a thread, each growth of the table would stall the loop. */
    int highest =
        fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, MIN(getdtablesize(), PLANNED_DESCRIPTORS) - 1);
    fd_close(&highest);
}

void process_conceal(void) {
    prctl(PR_SET_DUMPABLE, 0);
}
