/* What a worker does between two looks at its sockets: timers, queued work, listeners, and one
 * flush. It knows a clock and a way to wait, not libuv, so the test harness can drive it too. */
#pragma once

#include "worker/self.h"

/* Work that comes from elsewhere than a socket. Every member is optional. */
typedef struct turn_source {
    bool (*has_work)(void);   /* also the last look before sleeping */
    void (*run)(void);        /* returns soon after turn_spent */
    void (*flush)(void);      /* publishes what this turn has produced */
    bool (*unfinished)(void); /* keeps a stopping worker alive */
    void (*tidy)(void);       /* the worker is quiet, so spare memory can go */
    struct turn_source *next;
} turn_source;

typedef struct turn_driver {
    uint64_t (*clock)(void);       /* nanoseconds */
    uint64_t (*rough_clock)(void); /* milliseconds; cheaper, and a few of them behind */
    void (*step)(void);            /* waits for something to happen, and runs one turn */
} turn_driver;

/* Starts with no sources. */
void turn_init(const turn_driver *driver);
void turn_add_source(turn_source *source);

/* The time when the clock was last read, in milliseconds. */
extern uint64_t turn_time;

/* Reads the clock, and returns nanoseconds. */
uint64_t turn_tick(void);

/* The time now, as nearly as it matters: a task may have blocked since the turn began. */
static inline uint64_t turn_now(void) {
    if (self.role != FERRY_IO_WORKER) turn_tick();
    return turn_time;
}

uint64_t turn_roughly_now(void);

/* The time after a delay, which may be too long to add. */
static inline uint64_t turn_after(uint64_t delay) {
    return turn_now() + (delay < UINT64_MAX / 2 ? delay : UINT64_MAX / 2);
}

/* Gives each source, and then the listeners, `budget` nanoseconds. `now` is from turn_tick. */
void turn_run_from(uint64_t now, uint64_t budget);

static inline void turn_run(uint64_t budget) {
    turn_run_from(turn_tick(), budget);
}

/* Between two reads of a poll: runs listeners for a moment. */
void turn_run_listeners_early(void);

/* Call after each piece of work. It reads the clock only now and then. */
bool turn_spent(void);

void turn_step(void);

/* True while the driver is delivering the events of its poll, which cannot be entered again. */
extern bool turn_polling;

bool turn_has_work(void);
bool turn_unfinished(void);
void turn_tidy(void);

/* A source sets this when it expects work from a process on another CPU within microseconds. The
 * driver clears it, and may spin for a moment before it sleeps. */
extern bool turn_expects_work;
