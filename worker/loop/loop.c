/* Each step polls libuv once and then runs a turn outside it, so nothing depends on the order of
 * libuv's phases, and a task that waits can step the loop itself. */
#include "worker/loop/loop.h"

#include "shared/base/buffer.h"
#include "shared/base/clock.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"
#include "worker/metrics/lag.h"

#include <malloc.h>
#include <sched.h>
#include <sys/param.h>

enum {
    LEAST_BUDGET_NS = 50000, /* queued work gets as long as the I/O took, within these bounds */
    MOST_BUDGET_NS = 2000000,
    SPIN_NS = 30000,
    SPIN_SLICE_NS = 3000, /* between two looks at the sockets */
    MOST_SPINS_SKIPPED = 256,
    TIDY_MS = 2000,
    QUIET_TURNS = 64,
};

static uv_loop_t loop;
static uv_poll_t bell_poll;
static uv_timer_t alarm_timer;
static uint64_t alarm_at = UINT64_MAX;
static uint64_t turns = 1, woke_at;

static struct {
    uint64_t until; /* 0 unless spinning */
    unsigned penalty,
        skip; /* a spin in vain makes the next chances pass, twice as many each time */
} spin;

static struct {
    timer timer;
    uint64_t turns;
} tidy;

uv_loop_t *loop_uv(void) {
    return &loop;
}

static void loop_mark_turn(void) {
    atomic_store_explicit(&self.seat->turn, ++turns, memory_order_relaxed);
}

void loop_wake(void) {
    if (turns & 1) return;
    loop_mark_turn();
    woke_at = turn_tick();
    if (!spin.until) bell_announce(&self.seat->bell, BELL_AWAKE);
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&self.seat->bell.cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&self.seat->bell.cpu, cpu, memory_order_relaxed);
}

static void bell_rang(uv_poll_t *poll, int status, int events) {
    eventfd_t count;
    eventfd_read(self.bells[self.index], &count);
}

void loop_watch_bell(void) {
    MUST(uv_poll_init(&loop, &bell_poll, self.bells[self.index]) == 0);
    uv_poll_start(&bell_poll, UV_READABLE, bell_rang);
}

static void alarm_rang(uv_timer_t *handle) {
    alarm_at = UINT64_MAX;
    uv_stop(&loop); /* some versions of libuv run timers first, and would then block */
}

/* Returns false if a timer is due already. */
static bool alarm_set(void) {
    uint64_t next = wheel_next();
    if (next <= turn_time) return false;
    if (next == alarm_at) return true;
    alarm_at = next;
    uv_update_time(&loop);
    uint64_t now = uv_now(&loop);
    if (next == UINT64_MAX)
        uv_timer_stop(&alarm_timer);
    else
        uv_timer_start(&alarm_timer, alarm_rang, next > now ? next - now : 0, 0);
    return true;
}

static void tidy_check(timer *t) {
    buffer_pool_age();
    if (turns - tidy.turns > QUIET_TURNS) return;
    turn_tidy();
    malloc_trim(0);
}

/* Looks for a quiet spell after there has been work, and never while there is none. */
static void tidy_plan(void) {
    if (timer_running(&tidy.timer) || turns - tidy.turns <= QUIET_TURNS / 4) return;
    tidy.turns = turns;
    timer_start(&tidy.timer, turn_time + TIDY_MS);
}

static void spin_end(bool found_work) {
    spin.until = 0;
    spin.penalty = found_work ? 0 : MIN(spin.penalty * 2 + 1, MOST_SPINS_SKIPPED);
    spin.skip = spin.penalty;
    bell_announce(&self.seat->bell, BELL_AWAKE);
}

/* Returns whether to stay awake. */
static bool spin_briefly(void) {
    if (turn_expects_work && !spin.until) {
        if (spin.skip)
            spin.skip--;
        else
            spin.until = clock_ns() + SPIN_NS;
    }
    turn_expects_work = false;
    if (!spin.until) return false;

    bell_announce(&self.seat->bell, BELL_SPINNING);
    uint64_t now = clock_ns();
    for (uint64_t slice_end = now + SPIN_SLICE_NS; now < slice_end; now = clock_ns()) {
        if (turn_has_work()) {
            spin_end(true);
            return true;
        }
        clock_pause();
    }
    if (now >= spin.until) spin_end(false);
    return spin.until;
}

static bool loop_may_sleep(void) {
    if (turn_has_work()) {
        if (spin.until) spin_end(true);
        return false;
    }
    if (spin_briefly()) return false;
    tidy_plan();
    bell_announce(&self.seat->bell, BELL_ASLEEP);
    return !turn_has_work() && alarm_set();
}

void loop_step(void) {
    bool sleeps = loop_may_sleep();
    loop_mark_turn();
    turn_polling = true;
    uv_run(&loop, sleeps ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    turn_polling = false;
    bool had_io = turns & 1;
    loop_wake();
    uint64_t now = had_io ? turn_tick() : woke_at;
    turn_run_from(now, MIN(MAX(now - woke_at, LEAST_BUDGET_NS), MOST_BUDGET_NS));
    lag_note_turn(woke_at, clock_ns());
}

int loop_init(problem *p) {
    static const turn_driver driver = {clock_ns, clock_coarse_ms, loop_step};
    int result = uv_loop_init(&loop);
    if (result) return problem_set(p, "cannot make an event loop: %s", uv_strerror(result));
    uv_timer_init(&loop, &alarm_timer);
    tidy.timer.fire = tidy_check;
    turn_init(&driver);
    return 0;
}
