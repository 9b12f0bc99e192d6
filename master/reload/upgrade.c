/* Replaces the master's binary under the same pid. There is no way back from exec, so the very file
 * that will be run must first show, in a probe, that it is a ferry that can take the master's state
 * over and load the configuration and modules. */
#include "master/reload/upgrade.h"

#include "master/accept/dispatch.h"
#include "master/master.h"
#include "master/reload/carry.h"
#include "master/reload/transfer.h"
#include "master/reload/watch.h"
#include "master/supervise/check.h"
#include "master/supervise/spawn.h"
#include "shared/base/clock.h"
#include "shared/log/log.h"
#include "shared/memory/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATE_VARIABLE "FERRY_UPGRADE_STATE"
#define PROBE_PASSED "this ferry can take over\n"

enum { QUIET_WITHIN_MS = 10000 };

/* For what a new master opens before it is safe: its libraries, its loop and its watches. */
enum { SPARE_DESCRIPTORS = 16 };

static struct {
    int binary, output;
    pid_t pid; /* 0 once it has been reaped */
    int status;
    uint64_t deadline;
    unsigned polls; /* since signals were blocked */
} probe = {.binary = -1, .output = -1};

static uv_check_t last_poll;

static void fds_set_inherited(fd_list fds, bool inherited) {
    for (size_t i = 0; i < fds.count; i++) fd_set_inherited(fds.fd[i], inherited);
}

/* Runs the new binary with the master's state. It returns only if that fails, with errno set.
 * A probe shares the master's epoll set, so writing the state must leave the loop alone. */
static void binary_run(char *const *argv) {
    carrier c = {0};
    carry_master(&c);
    errno = ENOMEM;
    int state = c.out.error ? -1 : memfd_constant("ferry-upgrade", ferry_out_bytes(&c.out));
    char number[16];
    snprintf(number, sizeof number, "%d", state);
    if (state >= 0 && !setenv(STATE_VARIABLE, number, true)) {
        fd_set_inherited(state, true);
        fds_set_inherited(c.fds, true);
        fexecve(probe.binary, argv, environ);
    }
    int cause = errno == ENOENT ? ENOEXEC : errno; /* it is a script, or its loader is missing */
    unsetenv(STATE_VARIABLE);
    fds_set_inherited(c.fds, false);
    fd_close(&state);
    free(c.fds.fd);
    writer_free(&c.out);
    errno = cause;
}

/* Returns false if the process was given no state. Any failure is fatal. */
static bool state_take(void) {
    const char *number = getenv(STATE_VARIABLE);
    if (!number) return false;
    int state = (int)strtol(number, NULL, 10);
    unsetenv(STATE_VARIABLE);
    ferry_str view = memfd_view(state);
    MUST(view.ptr);
    ferry_in in = reader_over(view);
    carry_master(&(carrier){.in = &in});
    MUST(ferry_end(&in) == 0);
    memfd_unview(view);
    fd_close(&state);
    return true;
}

/* Takes the state over in a process that ends before its loop would run, and so disturbs nothing.
 * The modules that are checked next must not get the server's descriptors. */
static int state_rehearse(char *const *flags) {
    int status = 0;
    pid_t pid = fork();
    if (pid == 0) _exit(master_init(NULL, flags) || !state_take());
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        fprintf(stderr, "it cannot rehearse: %s\n", strerror(errno));
    else if (status)
        fprintf(stderr, "it %s as it took over the running server's state; restart instead\n",
                spawn_describe_end(status));
    unsetenv(STATE_VARIABLE);
    closefrom(STDERR_FILENO + 1);
    return pid < 0 || status;
}

int upgrade_probe(char **args) {
    if (!args[0] || strtol(args[0], NULL, 10) != LAYOUT_VERSION) {
        fprintf(
            stderr,
            "its shared layout is version %d, and the running server's is %s; restart instead\n",
            LAYOUT_VERSION, args[0] ? args[0] : "unknown");
        return EXIT_FAILURE;
    }
    return state_rehearse(args + 1) || check_run(args + 1) || fputs(PROBE_PASSED, stdout) < 0;
}

static _Noreturn void become_probe(void) {
    size_t count = 0;
    while (master.flags[count]) count++;
    char **argv = must_alloc((count + 4) * sizeof *argv);
    argv[0] = "ferry";
    argv[1] = UPGRADE_PROBE_COMMAND;
    argv[2] = must_format("%d", LAYOUT_VERSION);
    memcpy(argv + 3, master.flags, count * sizeof *argv);
    dup2(probe.output, STDOUT_FILENO);
    dup2(probe.output, STDERR_FILENO);
    setpgid(0, 0); /* so that it can be ended with its children */
    binary_run(argv);
    dprintf(STDERR_FILENO, "it cannot be run: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* A signal that libuv has caught but not yet delivered would be lost in the exec. So signals are
 * blocked, which makes new ones wait for the new binary, and the loop polls once more first. */
static void last_poll_done(uv_check_t *check) {
    if (++probe.polls > 1) master_advance();
}

static void last_poll_cancel(void) {
    if (uv_is_active((uv_handle_t *)&last_poll)) uv_check_stop(&last_poll);
    probe.polls = 0;
    master_block_signals(false);
}

void upgrade_abort(void) {
    last_poll_cancel();
    if (probe.pid > 0) kill(-probe.pid, SIGKILL);
    probe.pid = 0;
    fd_close(&probe.binary);
    fd_close(&probe.output);
}

void upgrade_begin(problem *p) {
    probe.deadline = clock_ms() + generation_current->config->start_timeout;
    if ((probe.binary = open(master.executable, O_PATH | O_CLOEXEC)) < 0 ||
        (probe.output = memfd_create("ferry-probe", MFD_CLOEXEC)) < 0 ||
        fcntl(probe.output, F_SETFL, O_APPEND) || (probe.pid = spawn_fork()) < 0) {
        problem_errno(p, "cannot run %s", master.executable);
        upgrade_abort();
    } else if (probe.pid == 0) {
        become_probe();
    } else {
        setpgid(probe.pid, 0); /* as it does itself, but perhaps not before it must be ended */
    }
}

void upgrade_reaped(pid_t pid, int status) {
    if (pid != probe.pid) return;
    probe.pid = 0;
    probe.status = status;
    probe.deadline = clock_ms() + QUIET_WITHIN_MS;
}

/* Its last line is its verdict, or its reason. */
static int probe_judge(problem *p) {
    char tail[768];
    off_t size = lseek(probe.output, 0, SEEK_END), most = sizeof tail - 1;
    ssize_t length = pread(probe.output, tail, (size_t)most, size > most ? size - most : 0);
    tail[length > 0 ? length : 0] = 0;
    char *before = length > 1 ? memrchr(tail, '\n', (size_t)length - 1) : NULL;
    char *line = before ? before + 1 : tail;
    if (!probe.status && strcmp(line, PROBE_PASSED) == 0) return 0;
    line[strcspn(line, "\n")] = 0;
    return problem_set(p, "%s is refused: its test run %s%s%s", master.executable,
                       probe.status ? spawn_describe_end(probe.status)
                                    : "did not answer as ferry does",
                       *line ? ": " : "", line);
}

/* Unread messages wait in their sockets. What is only in the master's memory must not be in flight.
 */
static bool master_is_quiet(void) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->control && !channel_flushed(c->control)) return false;
        }
    }
    return dispatch_is_empty() && !transfer_involves(NULL);
}

static void upgrade_execute(problem *p) {
    if (fd_count_free(SPARE_DESCRIPTORS) < SPARE_DESCRIPTORS) {
        problem_set(p, "the master has too few descriptors to spare; raise its limit of %d",
                    getdtablesize());
        return;
    }
    binary_run(master.argv);
    problem_errno(p, "cannot run %s", master.executable);
}

void upgrade_advance(problem *p) {
    bool late = clock_ms() >= probe.deadline;
    if (probe.pid && late) problem_set(p, "%s is refused: its test run hangs", master.executable);
    bool passed = !probe.pid && !probe_judge(p), ready = passed && master_is_quiet();
    if (passed && !ready && late) problem_set(p, "a worker is not reading its messages");
    if (ready && probe.polls > 1) upgrade_execute(p);

    if (p->text[0]) {
        upgrade_abort();
    } else if (!ready) {
        last_poll_cancel();
    } else {
        master_block_signals(true);
        if (!last_poll.loop) uv_check_init(master.loop, &last_poll);
        uv_check_start(&last_poll, last_poll_done);
    }
}

bool upgrade_resume(void) {
    if (!state_take()) return false;
    listener_serve(generation_current);
    watch_follow(generation_current->config);
    log_info("the master now runs ferry %s", FERRY_VERSION);
    return true;
}
