/* One turn of a worker, whoever drives it. */
#include "worker/loop/turn.h"

#include "shared/log/log.h"
#include "worker/connection/conn.h"
#include "worker/task/future.h"

enum { LONGEST_STRIDE = 32 };
enum { INTERLUDE_STRIDE = 16, INTERLUDE_NS = 500000, MOST_OVERRUNS = 4 };

/* Writing to a socket is I/O too, so each that is due for it lengthens the budget. */
enum { FLUSH_COST_NS = 4000 };

uint64_t turn_time;
bool turn_expects_work, turn_polling;

static const turn_driver *driver;
static turn_source *sources;

static struct {
    uint64_t end, seen;    /* the latter is the last reading of the clock */
    unsigned stride, left; /* pieces of work between two readings of the clock */
} budget;

static struct {
    uint64_t end;
    unsigned pieces, overruns; /* the latter in this turn */
} interlude;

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

static void budget_start(uint64_t length) {
    budget.end = budget.seen + length;
    budget.stride = budget.left = 2;
}

/* The stride starts short, so that slow pieces are noticed at once. */
bool turn_spent(void) {
    if (LIKELY(--budget.left)) return false;
    if (budget.stride < LONGEST_STRIDE) budget.stride *= 2;
    budget.left = budget.stride;
    budget.seen = turn_tick();
    return budget.seen >= budget.end + (uint64_t)conn_unsettled() * FLUSH_COST_NS;
}

static void sources_flush(void) {
    for (turn_source *s = sources; s; s = s->next)
        if (s->flush) s->flush();
    log_flush();
}

void turn_run_from(uint64_t now, uint64_t length) {
    budget.seen = now;
    interlude.overruns = 0;
    wheel_run(turn_time);
    for (turn_source *s = sources; s; s = s->next) {
        budget_start(length);
        if (s->run) s->run();
    }
    budget_start(length);
    future_run_listeners(turn_spent);
    sources_flush(); /* other processes start on it while the sockets are written */
    if (conn_settle_all()) sources_flush();
}

/* It leaves turn_time alone, which names the turn during a poll. */
static bool interlude_spent(void) {
    return ++interlude.pieces % INTERLUDE_STRIDE == 0 && driver->clock() >= interlude.end;
}

/* A task worker's listeners may wait, which they cannot do inside a poll. */
void turn_run_listeners_early(void) {
    if (self.role != FERRY_IO_WORKER || interlude.overruns == MOST_OVERRUNS) return;
    interlude.end = driver->clock() + INTERLUDE_NS;
    future_run_listeners(interlude_spent);
    interlude.overruns += future_has_work();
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
