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

void process_prepare(void) {
    /* These are for the master, even when they are sent to the whole group. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++) signal(ignored[i], SIG_IGN);
    signal(SIGPWR, on_master_death);
    prctl(PR_SET_PDEATHSIG, SIGPWR);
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
