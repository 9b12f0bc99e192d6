/* Logs the module, the handler and a symbolised backtrace from inside a signal handler.
 * libbacktrace allocates with mmap, so it works when the heap is damaged or locked. */
#include "worker/loop/report.h"

#include "shared/base/must.h"
#include "shared/ipc/launch.h"
#include "shared/log/log.h"
#include "shared/log/sink.h"
#include "worker/module/registry.h"
#include "worker/self.h"

#include <backtrace.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STACK_BYTES = 512 * 1024, MOST_FRAMES = 32, LAST_WORDS_SECONDS = 5 };

static struct backtrace_state *symbols;

typedef struct trace {
    ferry_level level;
    unsigned frames;
} trace;

static void ignore_failure(void *data, const char *text, int code) {
}

static void print_symbol(void *data, uintptr_t pc, const char *name, uintptr_t start,
                         uintptr_t size) {
    trace *t = data;
    if (name)
        log_at(t->level, "  #%u %s+0x%zx", t->frames, name, (size_t)(pc - start));
    else
        log_at(t->level, "  #%u 0x%zx", t->frames, (size_t)pc);
}

static int print_frame(void *data, uintptr_t pc, const char *file, int line, const char *function) {
    trace *t = data;
    if (pc == UINTPTR_MAX) return 1;
    if (file && function)
        log_at(t->level, "  #%u %s at %s:%d", t->frames, function, file, line);
    else
        backtrace_syminfo(symbols, pc, print_symbol, ignore_failure, t);
    return ++t->frames == MOST_FRAMES;
}

static const char *whereabouts(void) {
    return self_on_loop ? registry_label(scope_now().activity) : "a module's own thread";
}

/* Both leave out their own frame and the kernel's. */
static void on_stall(int number) {
    int saved = errno;
    log_warn("stalled in %s", whereabouts());
    backtrace_full(symbols, 2, print_frame, ignore_failure, &(trace){FERRY_WARN, 0});
    errno = saved;
}

static void on_crash(int number, siginfo_t *info, void *context) {
    signal(SIGALRM, SIG_DFL);
    alarm(LAST_WORDS_SECONDS);
    sink_linger();
    log_error("crashed with SIG%s at address %p in %s", sigabbrev_np(number),
              info->si_code > 0 ? info->si_addr : NULL, whereabouts());
    backtrace_full(symbols, 2, print_frame, ignore_failure, &(trace){FERRY_ERROR, 0});
    raise(number); /* delivered on return, with the default action and the fault's registers */
}

void report_start(void) {
    symbols = backtrace_create_state("/proc/self/exe", true, ignore_failure, NULL);
    stack_t stack = {.ss_size = STACK_BYTES};
    stack.ss_sp = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, NULL);

    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP};
    struct sigaction crash = {.sa_sigaction = on_crash,
                              .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)};
    sigaddset(&crash.sa_mask, LAUNCH_STALL_SIGNAL);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) sigaction(fatal[i], &crash, NULL);
    sigaction(LAUNCH_STALL_SIGNAL,
              &(struct sigaction){.sa_handler = on_stall, .sa_flags = SA_RESTART | SA_ONSTACK},
              NULL);
}
