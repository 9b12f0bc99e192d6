/* What every part of the master needs: its loop, its command line, and its own counters. */
#pragma once

#include "shared/memory/counter.h"

#include <stdbool.h>
#include <uv.h>

typedef struct master_state {
    uv_loop_t *loop;
    char **argv;
    char *const *flags;
    char *executable; /* the path that it was started by, where an upgrade looks */
    uint64_t started_at;
    bool stopping;
    counters counters; /* with those of the generations that have ended */
} master_state;

extern master_state master;

#define master_count(name, amount) counters_add(&master.counters, COUNTER_##name, amount)

/* A timer that is set up when it is first started. Start one only from zeroed memory. */
static inline void master_timer_start(uv_timer_t *timer, uv_timer_cb fire, uint64_t delay) {
    if (!timer->loop) uv_timer_init(master.loop, timer);
    uv_timer_start(timer, fire, delay, 0);
}

static inline bool master_timer_running(uv_timer_t *timer) {
    return timer->loop && uv_is_active((uv_handle_t *)timer);
}

static inline void master_timer_stop(uv_timer_t *timer) {
    if (timer->loop) uv_timer_stop(timer);
}

/* Serves until stopped, and returns the exit status. `argv` is the whole command line, and `flags`
 * its part after "run". */
int master_run(char **argv, char *const *flags);

/* The part of that which `check` and an upgrade's rehearsal need too. */
int master_init(char **argv, char *const *flags);

/* Takes every step that has become possible. Call after any event; it is harmless when none is. */
void master_advance(void);

/* The same, once the callback that is running has returned. */
void master_advance_soon(void);

/* Starts a graceful stop. A `status` above 0 becomes the exit status. */
void master_stop(int status);

/* Makes the exit status say that work was abandoned. */
void master_note_abandoned(void);

/* Blocks or unblocks the signals that the master handles. */
void master_block_signals(bool blocked);
