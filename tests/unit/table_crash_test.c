/* Stops or kills a process at each instruction of an operation, and uses the table meanwhile. All
 * answers must be those of a model in which the operation came wholly before, or wholly after.
 *
 * One process is single-stepped through the operation. At each instruction it
 * is made to fork a twin, which meets one fate; then the table's memory is put back. */
#include "tests/unit/table_model.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CAPACITY = 6, HEAD = 0, NUMBER, TAIL, NEW, OLD, OLDER, OLDEST, KEYS_USED };

/* A sanitizer's own instructions outnumber the table's many times, and make forks slow. */
#ifdef __SANITIZE_ADDRESS__
enum { STRIDE = 41 };
#else
enum { STRIDE = 1 };
#endif

#define TEN "0123456789"
#define LONG_VALUE TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

typedef struct scene {
    operation op;
    bool full;   /* of expired keys */
    bool orphan; /* another process has died with its change pending */
} scene;

static const scene scenes[] = {
    {.op = {.verb = GET, .key = TAIL}},
    {.op = {.verb = GET, .key = NUMBER}, .orphan = true},
    {.op = {.verb = SET, .key = HEAD, .value = LONG_VALUE}},
    {.op = {.verb = SET, .key = NEW, .value = "new", .ttl = 50}},
    {.op = {.verb = SET, .key = NEW, .value = "new"}, .full = true},
    {.op = {.verb = COMPARE_SET, .key = NUMBER, .expected = "41", .value = "7"}},
    {.op = {.verb = INCREMENT, .key = NUMBER, .amount = 100}},
    {.op = {.verb = EXPIRE, .key = TAIL, .ttl = 9}},
    {.op = {.verb = DELETE, .key = NUMBER}},
};

/* What goes on while the victim stands still. It overwrites every entry that the victim can have
 * seen, and adds a key only after it has removed one. */
static const operation meanwhile[] = {
    {.verb = GET, .key = NUMBER},
    {.verb = INCREMENT, .key = NUMBER, .amount = 1},
    {.verb = GET, .key = HEAD},
    {.verb = TTL, .key = TAIL},
    {.verb = DELETE, .key = HEAD},
    {.verb = COMPARE_SET, .key = NEW, .value = "rival", .ttl = 70},
    {.verb = SET, .key = TAIL, .value = "other" LONG_VALUE},
    {.verb = SET, .key = NEW, .value = "x" LONG_VALUE, .ttl = FERRY_TTL_KEEP},
    {.verb = INCREMENT, .key = NUMBER, .amount = 1},
    {.verb = INCREMENT, .key = NUMBER, .amount = 1},
};

typedef struct report {
    outcome outcome;
    _Atomic bool done;
    _Atomic pid_t twin;
} report;

static report *reported;

static int victim_resume(pid_t pid, enum __ptrace_request how, long signal) {
    int status;
    REQUIRE(ptrace(how, pid, NULL, signal) == 0);
    REQUIRE(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    return WSTOPSIG(status);
}

static void victim_step(pid_t pid) {
    REQUIRE(victim_resume(pid, PTRACE_SINGLESTEP, 0) == SIGTRAP);
}

static void victim_fork(int signal) {
    pid_t twin = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (twin)
        reported->twin = twin;
    else
        kill(getpid(), SIGSTOP);
}

/* Returns a process that is stopped just before the operation. */
static pid_t victim_start(table t, const operation *op) {
    *reported = (report){0};
    pid_t pid = fork();
    if (!pid) {
        MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = victim_fork}, NULL);
        t.writer = NULL;
        kill(getpid(), SIGSTOP);
        operation_run(&t, op, &reported->outcome);
        reported->done = true;
        _exit(0);
    }
    REQUIRE(waitpid(pid, NULL, 0) == pid);
    REQUIRE(ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD) == 0);
    return pid;
}

/* Returns a stopped copy of the victim, and leaves the victim at the instruction where it was. */
static pid_t victim_twin(pid_t pid) {
    struct __ptrace_syscall_info call = {0};
    kill(pid, SIGUSR1);
    REQUIRE(victim_resume(pid, PTRACE_SYSCALL, 0) == SIGUSR1);
    for (long signal = SIGUSR1;
         call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_rt_sigreturn; signal = 0) {
        victim_resume(pid, PTRACE_SYSCALL, signal);
        REQUIRE(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) > 0);
    }
    victim_resume(pid, PTRACE_SYSCALL, 0);
    pid_t twin = reported->twin;
    REQUIRE(twin > 0 && waitpid(twin, NULL, WUNTRACED) == twin);
    return twin;
}

static int victim_end(pid_t pid, int signal) {
    int status;
    kill(pid, signal);
    REQUIRE(waitpid(pid, &status, 0) == pid);
    return status;
}

/* The two histories that are allowed, and whether each still explains every answer. */
typedef struct trial {
    table table;
    model before, after;
    bool before_fits, after_fits;
    pid_t victim, orphan;
} trial;

static void trial_run(trial *r, operation op) {
    outcome got = {0}, before = model_run(&r->before, &op), after = model_run(&r->after, &op);
    operation_run(&r->table, &op, &got);
    r->before_fits &= outcome_equal(&got, &before);
    r->after_fits &= outcome_equal(&got, &after);
}

static void trial_add_orphan(trial *r) {
    static const operation op = {.verb = INCREMENT, .key = NUMBER, .amount = 1000};
    r->orphan = victim_start(r->table, &op);
    while (!(r->table.chains[0].stamp & STAMP_PENDING)) victim_step(r->orphan);
    victim_end(r->orphan, SIGKILL);
    model_run(&r->before, &op);
    model_run(&r->after, &op);
}

static void trial_prepare(trial *r, const scene *s) {
    model empty = {.capacity = CAPACITY, .now = START_TIME};
    *r = (trial){table_make(CAPACITY, 1), empty, empty, .before_fits = true, .after_fits = true};
    trial_run(r, (operation){.verb = SET, .key = HEAD, .value = "head"});
    trial_run(r, (operation){.verb = SET, .key = NUMBER, .value = "41"});
    trial_run(r, (operation){.verb = SET, .key = TAIL, .value = LONG_VALUE});
    for (int key = OLD; s->full && key <= OLDEST; key++)
        trial_run(r, (operation){.verb = SET, .key = key, .value = "", .ttl = key == OLD ? 1 : 20});
    r->before.now = r->after.now = ++r->table.now;
    if (s->orphan) trial_add_orphan(r);
    r->victim = victim_start(r->table, &s->op);
}

/* The master's step, after which the next change comes from a new writer in the freed place. */
static void trial_release(trial *r, pid_t dead) {
    table_release(&r->table, dead);
    r->table.writer = NULL;
}

typedef enum fate { STOPPED, KILLED, KILLED_AND_REAPED_FIRST, FATES } fate;

static void trial_play(trial *r, const operation *op, fate end) {
    pid_t twin = victim_twin(r->victim);
    outcome early = model_run(&r->before, op);
    if (end != STOPPED) victim_end(twin, SIGKILL);
    if (end == KILLED_AND_REAPED_FIRST) trial_release(r, r->victim);
    if (r->orphan) trial_release(r, r->orphan);
    for (size_t i = 0; i < COUNT_OF(meanwhile); i++) trial_run(r, meanwhile[i]);
    if (end == STOPPED) {
        REQUIRE(victim_end(twin, SIGCONT) == 0);
        outcome late = model_run(&r->after, op);
        r->before_fits &= outcome_equal(&reported->outcome, &early);
        r->after_fits &= outcome_equal(&reported->outcome, &late);
    } else {
        table_release(&r->table, r->victim); /* the twin's place is under this pid */
    }
    table_audit(&r->table);
    for (int key = 0; key < KEYS_USED; key++) {
        trial_run(r, (operation){.verb = GET, .key = key});
        trial_run(r, (operation){.verb = TTL, .key = key});
    }
}

/* Copies every part of the shared memory that a trial can change, to `copy` or back. */
static void memory_copy(const table *t, char *copy, bool back) {
    size_t entries = CAPACITY + 1 + WRITERS_USED;
    char *ranges[][2] = {{(char *)t->front, (char *)&t->front->writers[WRITERS_USED]},
                         {(char *)t->soonest, (char *)&t->entries[entries]},
                         {t->annexes, t->annexes + entries * ENTRY_SIZE},
                         {(char *)reported, (char *)(reported + 1)}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        size_t size = (size_t)(ranges[i][1] - ranges[i][0]);
        memcpy(back ? ranges[i][0] : copy, back ? copy : ranges[i][0], size);
        copy += size;
    }
}

/* Stepping is many times quicker when the processes share a CPU. */
static void stay_on_one_cpu(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

TEST_EACH(an_operation_is_whole_or_absent_at_every_instruction, COUNT_OF(scenes)) {
    static char saved[1 << 16];
    const scene *s = &scenes[_i];
    reported = shared_zeros(sizeof *reported);
    stay_on_one_cpu();
    trial start;
    trial_prepare(&start, s);
    for (int instruction = 0;; instruction += STRIDE) {
        bool done = reported->done;
        memory_copy(&start.table, saved, false);
        for (fate end = STOPPED; end < FATES; end++) {
            trial r = start;
            trial_play(&r, &s->op, end);
            bool before = r.before_fits && instruction > 0, after = r.after_fits && !done;
            if (!before && !after) ck_abort_msg("fate %d at instruction %d", end, instruction);
            memory_copy(&start.table, saved, true);
        }
        if (done) break;
        for (int i = 0; i < STRIDE && !reported->done; i++) victim_step(start.victim);
    }
    victim_end(start.victim, SIGKILL);
}
