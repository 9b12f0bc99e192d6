/* The master's life: it starts or resumes, answers signals, and stops. */
#include "master/master.h"

#include "master/accept/accept.h"
#include "master/admin/admin.h"
#include "master/broker/broker.h"
#include "master/control/control.h"
#include "master/log/relay.h"
#include "master/reload/reload.h"
#include "master/reload/request.h"
#include "master/reload/upgrade.h"
#include "master/service/activation.h"
#include "master/service/notify.h"
#include "master/supervise/staff.h"
#include "master/supervise/watchdog.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"
#include "shared/log/sink.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

master_state master;

static const int handled[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD};
static uv_signal_t watchers[COUNT_OF(handled)];
static int exit_status;
static bool abandoned;

void master_block_signals(bool blocked) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++) sigaddset(&set, handled[i]);
    sigprocmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

void master_note_abandoned(void) {
    abandoned |= master.stopping;
}

void master_stop(int status) {
    if (status) exit_status = status;
    if (master.stopping) return;
    if (!status) log_info("stopping");
    notify_stopping();
    accept_all();
    master.stopping = true;
    reload_abort();
    listener_serve(NULL);
    listener_close_unserved();
    broker_pump();
    staff_stop_all();
}

void master_advance(void) {
    accept_advance();
    reload_advance();
    broker_pump();
    staff_advance();
    if (master.stopping && list_empty(&generations)) uv_stop(master.loop);
    watchdog_hurry();
}

static void advance_now(uv_timer_t *timer) {
    master_advance();
}

void master_advance_soon(void) {
    static uv_timer_t soon;
    master_timer_start(&soon, advance_now, 0);
}

static void on_signal(uv_signal_t *watcher, int number) {
    if (number == SIGCHLD) {
        child_reap_all();
    } else if (number == SIGHUP || number == SIGUSR2) {
        request_submit(number == SIGHUP ? MESSAGE_RELOAD : MESSAGE_UPGRADE, false, NULL);
    } else if (number == SIGINT && master.stopping) {
        log_warn("interrupted again; stopping at once");
        master_note_abandoned();
        staff_kill_all();
    } else if (number == SIGUSR1) {
        relay_reopen();
    } else {
        master_stop(0);
    }
    master_advance();
}

/* Symbolic links are left as they are, so that an upgrade follows one that has been switched. */
static char *executable_path(void) {
    const char *given = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    char *folder = given[0] == '/' ? NULL : getcwd(NULL, 0);
    char *path = must_format("%s%s%s", folder ? folder : "", folder ? "/" : "", given);
    free(folder);
    return path;
}

int master_init(char **argv, char *const *flags) {
    master = (master_state){.loop = uv_default_loop(), .argv = argv, .flags = flags};
    master.executable = executable_path();
    master.started_at = clock_ms();
    log_start("master", FERRY_INFO);
    prctl(PR_SET_NAME, "ferry");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (!master.loop) log_error("cannot make an event loop; is the descriptor limit too low?");
    return master.loop ? 0 : FERRY_EFAILED;
}

int master_run(char **argv, char *const *flags) {
    master_block_signals(true);
    sink_unblock_stderr();
    relay_hold();
    activation_start();
    if (master_init(argv, flags)) return EXIT_FAILURE;
    notify_start();
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        uv_signal_init(master.loop, &watchers[i]);
        uv_signal_start(&watchers[i], on_signal, handled[i]);
    }
    if (upgrade_resume())
        child_reap_all();
    else
        request_submit(MESSAGE_RELOAD, false, NULL);
    master_block_signals(false);
    master_advance();
    uv_run(master.loop, UV_RUN_DEFAULT);

    if (!exit_status) log_info(abandoned ? "stopped, and abandoned some work" : "stopped");
    admin_stop();
    relay_stop();
    control_stop(!abandoned, abandoned ? "stopped, but some work was abandoned; see the log" : "");
    return exit_status ? exit_status : abandoned ? LAUNCH_EXIT_ABANDONED : EXIT_SUCCESS;
}
