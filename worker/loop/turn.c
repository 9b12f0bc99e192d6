/* One turn of a worker, whoever drives it. */
#include "worker/loop/turn.h"

#include "shared/log/log.h"
#include "worker/connection/conn.h"
#include "worker/task/future.h"

enum { LONGEST_STRIDE = 32 };
enum { INTERLUDE_NS = 500000, MOST_OVERRUNS = 4 };

/* Writing to a socket is I/O too, so each that is due for it lengthens the budget. */
enum { FLUSH_COST_NS = 4000 };

uint64_t turn_time;
bool turn_expects_work, turn_polling;

static const turn_driver *driver;
static turn_source *sources;

/* Time for some pieces of work. */
typedef struct stint {
    uint64_t end;
    unsigned stride, left; /* pieces between two readings of the clock */
} stint;

static stint budget, interlude;
static uint64_t clock_seen;
static unsigned interludes_overrun; /* in this turn */

void turn_init(const turn_driver *chosen) {
    driver = chosen;
    sources = NULL;
    self_on_loop = true;
    turn_tick();
    wheel_run(turn_time);
}

void turn_add_source(turn_source *source) {
    turn_source **last = &sources;
    while (*last) last = &(*last)->next;
    source->next = NULL;
    *last = source;
}

uint64_t turn_tick(void) {
    uint64_t now = driver->clock();
    turn_time = now / 1000000;
    return now;
}

uint64_t turn_roughly_now(void) {
    return driver->rough_clock();
}

uint64_t ferry_now(void) {
    return turn_now();
}

/* The stride starts short, so that slow pieces are noticed at once. */
static stint stint_until(uint64_t end) {
    return (stint){end, 2, 2};
}

/* Counts a piece, and returns whether to read the clock. */
static bool stint_step(stint *s) {
    if (LIKELY(--s->left)) return false;
    if (s->stride < LONGEST_STRIDE) s->stride *= 2;
    s->left = s->stride;
    return true;
}

bool turn_spent(void) {
    if (!stint_step(&budget)) return false;
    clock_seen = turn_tick();
    return clock_seen >= budget.end + (uint64_t)conn_unsettled() * FLUSH_COST_NS;
}

static void sources_flush(void) {
    for (turn_source *s = sources; s; s = s->next)
        if (s->flush) s->flush();
    log_flush();
}

void turn_run_from(uint64_t now, uint64_t length) {
    clock_seen = now;
    interludes_overrun = 0;
    wheel_run(turn_time);
    for (turn_source *s = sources; s; s = s->next) {
        budget = stint_until(clock_seen + length);
        if (s->run) s->run();
    }
    budget = stint_until(clock_seen + length);
    future_run_listeners(turn_spent);
    sources_flush(); /* other processes start on it while the sockets are written */
    if (conn_settle_all()) sources_flush();
}

/* It leaves turn_time alone, which names the turn during a poll. */
static bool interlude_spent(void) {
    return stint_step(&interlude) && driver->clock() >= interlude.end;
}

/* A task worker's listeners may wait, which they cannot do inside a poll. */
void turn_run_listeners_early(void) {
    if (self.role != FERRY_IO_WORKER || interludes_overrun == MOST_OVERRUNS) return;
    interlude = stint_until(driver->clock() + INTERLUDE_NS);
    future_run_listeners(interlude_spent);
    interludes_overrun += future_has_work();
}

void turn_step(void) {
    driver->step();
}

bool turn_has_work(void) {
    for (turn_source *s = sources; s; s = s->next)
        if (s->has_work && s->has_work()) return true;
    return future_has_work() || conn_unsettled();
}

bool turn_unfinished(void) {
    for (turn_source *s = sources; s; s = s->next)
        if (s->unfinished && s->unfinished()) return true;
    return conn_count() > conn_count_of(CONN_RESIDENT);
}

void turn_tidy(void) {
    for (turn_source *s = sources; s; s = s->next)
        if (s->tidy) s->tidy();
    buffer_pool_trim();
}
