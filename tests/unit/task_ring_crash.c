/* Kills or stops a real producer, and a real consumer, at every instruction of the ring's protocol.
 *
 * The victim is a child that runs a fixed script. The test single-steps it to the chosen
 * instruction, deals the blow, and plays every other part itself. */
#include "shared/ipc/bell.h"
#include "tests/unit/ring_record.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CAPACITY = 4, MOST_TASKS = 64, VICTIM = 1, OTHER = 2, FEWEST_STEPS = 100 };

typedef struct story {
    _Atomic int runs, outcomes;
    _Atomic bool published, doubted, withdrawn, lost; /* doubted: a withdrawal was begun */
} story;

static struct ledger {
    bell bell; /* of the test, which the victim rings once */
    _Atomic bool rung;
    _Atomic uint32_t last_task, acts_done;
    story tasks[MOST_TASKS];
} * ledger;

static task_ring ring;
static task_producer producer;
static int wake_up;

static void run(task_cell *cell) {
    REQUIRE(cell && cell->task < MOST_TASKS);
    ledger->tasks[cell->task].runs++;
    record_answer(cell);
}

static void run_all(void) {
    while (task_ring_has_work(ring)) {
        task_cell *cell = task_ring_claim(ring, OTHER);
        if (cell) run(cell);
    }
}

static void collect_all(void) {
    for (task_cell *cell; (cell = task_producer_outcome(&producer));) {
        story *s = &ledger->tasks[cell->task];
        s->lost = task_state_phase(cell->state) == TASK_LOST;
        REQUIRE(s->lost || record_is_answered(cell));
        s->outcomes++;
        task_producer_pass(&producer, cell);
        task_producer_free(&producer, cell);
    }
}

static task_cell *submit(void) {
    uint32_t number = ++ledger->last_task;
    task_cell *cell = record_queue(&producer, number);
    task_producer_publish(&producer);
    ledger->tasks[number].published = cell != NULL;
    return cell;
}

static void withdraw(task_cell *cell) {
    story *s = &ledger->tasks[cell->task];
    s->doubted = true;
    s->withdrawn = task_producer_withdraw(&producer, cell);
}

static void ring_the_bell(void) {
    bell_ring(&ledger->bell, wake_up);
    ledger->rung = true;
}

/* Work flows for several laps, whatever the victim holds. */
static void require_flow(void) {
    for (int i = 0; i < 3 * CAPACITY; i++) {
        run_all();
        collect_all();
        REQUIRE(submit());
    }
}

/* Either the sleeper has been woken, or the next ringer will wake it. Then it sleeps anew. */
static void require_audible(bool must_have_rung) {
    eventfd_t count;
    bool woken = eventfd_read(wake_up, &count) == 0;
    REQUIRE(woken || (!must_have_rung && bell_mode_of(&ledger->bell) == BELL_ASLEEP));
    bell_announce(&ledger->bell, BELL_ASLEEP);
}

static void begin_round(void) {
    memset(ledger, 0, sizeof *ledger);
    memset(ring.memory, 0, task_ring_size(CAPACITY));
    bell_announce(&ledger->bell, BELL_ASLEEP);
    task_producer_init(&producer, ring);
    for (int i = 0; i < CAPACITY - 1; i++) { /* so that the script crosses the ring's end */
        submit();
        run_all();
        collect_all();
    }
}

/* A dead producer may have read an outcome that its successor reads again. Returns the lost. */
static uint32_t end_round(bool producer_died) {
    run_all();
    collect_all();
    uint32_t lost = 0;
    for (const story *s = ledger->tasks; s <= &ledger->tasks[ledger->last_task]; s++) {
        REQUIRE(s->runs <= !s->withdrawn);
        bool may_be_withdrawn = producer_died ? s->doubted : s->withdrawn;
        REQUIRE(s->runs || s->lost || !s->published || may_be_withdrawn);
        REQUIRE(s->outcomes == (s->runs || s->lost) ||
                (producer_died && s->runs && s->outcomes == 2));
        lost += s->lost;
    }
    REQUIRE(producer.outstanding == 0);
    for (int i = 0; i < CAPACITY; i++) REQUIRE(submit());
    task_producer_fini(&producer);
    return lost;
}

static int await(pid_t victim) {
    int status;
    REQUIRE(waitpid(victim, &status, WUNTRACED) == victim);
    return status;
}

/* A script is a row of acts, then NULL. Stepping starts at an act, so it does not take long. */
typedef void act(void);

static struct { uint32_t act, steps; } place;

static _Noreturn void victim_play(act *const *script) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (uint32_t i = 0; script[i]; ledger->acts_done = ++i) {
        if (i == place.act && (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || kill(getpid(), SIGSTOP)))
            _exit(1);
        script[i]();
    }
    _exit(0);
}

/* Returns a child that stands at `place` in its script, and moves `place` on by one instruction. */
static pid_t victim_advance(act *const *script) {
    pid_t victim = fork();
    REQUIRE(victim >= 0);
    if (!victim) victim_play(script);
    int status = await(victim);
    if (!WIFSTOPPED(status)) ck_abort_msg("the victim failed, or tracing it is not permitted");
    for (uint32_t i = 0; i < place.steps; i++) {
        REQUIRE(ptrace(PTRACE_SINGLESTEP, victim, NULL, NULL) == 0);
        status = await(victim);
        REQUIRE(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
    }
    place.steps = ledger->acts_done > place.act ? 0 : place.steps + 1;
    place.act = ledger->acts_done;
    return victim;
}

static void victim_stop(pid_t victim) {
    REQUIRE(!kill(victim, SIGSTOP) && !ptrace(PTRACE_DETACH, victim, NULL, NULL));
    REQUIRE(WIFSTOPPED(await(victim)));
}

static void victim_end(pid_t victim, int signal) {
    REQUIRE(kill(victim, signal) == 0);
    int status = await(victim);
    REQUIRE(signal == SIGKILL ? WIFSIGNALED(status) : status == 0);
}

static task_cell *unwanted;

static void take_over(void) {
    task_producer_init(&producer, ring);
}

static void submit_unwanted(void) {
    REQUIRE((unwanted = submit()));
}

static void submit_if_there_is_room(void) {
    submit();
}

static void withdraw_unwanted(void) {
    withdraw(unwanted);
}

/* It is a successor itself, so the take-over is hit too. */
static act *const producer_script[] = {
    take_over,     collect_all,       submit_unwanted, submit_if_there_is_room,
    ring_the_bell, withdraw_unwanted, collect_all,     NULL};

static void producer_round(int signal, bool others_act_first) {
    begin_round();
    for (int i = 0; i < 3; i++) submit(); /* left done, running and queued */
    run(task_ring_claim(ring, OTHER));
    task_cell *running = task_ring_claim(ring, OTHER);
    REQUIRE(record_queue(&producer, ++ledger->last_task)); /* and one is never published */
    task_producer_fini(&producer);

    pid_t victim = victim_advance(producer_script);
    require_audible(ledger->rung);
    victim_stop(victim);
    if (others_act_first) run_all();
    victim_end(victim, signal);
    require_audible(false);

    task_producer_init(&producer, ring);
    require_flow();
    run(running);
    REQUIRE(end_round(signal == SIGKILL) == 0);
}

static void run_one(void) {
    task_cell *cell = task_ring_claim(ring, VICTIM);
    if (cell) run(cell);
}

static act *const consumer_script[] = {run_one, run_one, ring_the_bell, NULL};

static void consumer_round(int signal, bool others_act_first) {
    begin_round();
    submit();
    withdraw(submit());
    task_cell *contested = submit();
    submit();

    pid_t victim = victim_advance(consumer_script);
    require_audible(ledger->rung);
    victim_stop(victim);
    withdraw(contested);
    if (others_act_first) require_flow();
    victim_end(victim, signal);
    require_audible(false);

    uint32_t swept = task_ring_sweep(ring, VICTIM);
    REQUIRE(swept <= (signal == SIGKILL));
    require_flow();
    REQUIRE(end_round(false) == swept);
}

static void at_every_instruction(void (*round)(int, bool), act *const *script, int variant) {
    cpu_set_t here = {0}; /* a step costs far less with both processes on one CPU */
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    ledger = shared_zeroes(sizeof *ledger);
    ring = ring_new(CAPACITY);
    wake_up = eventfd(0, EFD_NONBLOCK);
    int steps = 0;
    for (; script[place.act]; steps++) round(variant & 1 ? SIGKILL : SIGCONT, variant & 2);
    ck_assert_int_gt(steps, FEWEST_STEPS);
    printf("%d instructions\n", steps);
}

TEST_EACH(a_producer_may_be_stopped_or_killed_anywhere, 4) {
    at_every_instruction(producer_round, producer_script, _i);
}

TEST_EACH(a_consumer_may_be_stopped_or_killed_anywhere, 4) {
    at_every_instruction(consumer_round, consumer_script, _i);
}
