/* Futures, as the rest of the worker sees them. */
#pragma once

#include "worker/connection/conn.h"

typedef struct listener listener;

/* A value that stays where it is until `give_back` runs. */
typedef struct future_loan {
    ferry_str value;
    void (*give_back)(void *arg);
    void *arg;
} future_loan;

/* Its address is stable, and it is valid at least until it has an outcome. */
typedef struct future {
    ferry_future id; /* a serial number, then the index of this slot */
    int status;
    uint32_t keeps;
    bool heard;  /* somebody knows of the outcome, or will */
    bool queued; /* for its listeners to run */
    bool uncancellable : 1;
    bool borrows : 1; /* its value is in `loan` */
    uint8_t small_length;
    uint32_t activity; /* of the code that made it */
    conn *owner;       /* pinned until the listeners have run */
    listener *listeners, **listeners_end;
    struct future *next; /* in the queue, or among the free */
    void (*abandon)(void *arg, int code);
    void *abandon_arg;
    timer deadline;
    list held;    /* by the task that made it */
    buffer large; /* the value, or the cause and a terminator, unless it fits in `small` */
    union {
        char small[32];
        future_loan loan;
    };
} future;

future *future_new(void);

/* NULL if it is stale, or on another thread. */
future *future_find(ferry_future id);

/* A future that has its outcome already. The cause may be NULL. */
ferry_future future_done(int code, const char *cause);

/* `abandon` runs if anything but future_deliver gives the outcome: the work is no longer wanted. */
static inline void future_on_abandon(future *f, void (*abandon)(void *arg, int code), void *arg) {
    f->abandon = abandon;
    f->abandon_arg = arg;
}

/* Gives the outcome, which is the packed value or the cause. Returns false if it has one. */
bool future_complete(future *f, int code, ferry_str outcome);

/* The same, from the work behind the future. */
static inline bool future_deliver(future *f, int code, ferry_str outcome) {
    f->abandon = NULL;
    return future_complete(f, code, outcome);
}

/* A success with no copy, for a future that is pending and not kept. The loan ends when the
 * listeners have run. Keeping the future before then copies the value. */
void future_deliver_loan(future *f, future_loan loan);

/* The packed value, or the cause. */
ferry_str future_outcome(const future *f);

void future_listen(future *f, ferry_listener *fn, void *arg);
void future_set_deadline(future *f, uint64_t deadline);

/* The future stops pinning the connection in whose callback it was made. */
void future_disown(future *f);
uint32_t future_pins_on(const future *f, const conn *c);

/* While a list is set, it holds every new future. Returns the previous one. */
list *future_hold_new(list *holder);
void future_let_go(future *f);

/* Asks `is_spent` after each. */
void future_run_listeners(bool (*is_spent)(void));
bool future_has_work(void);

/* It changes whenever a future becomes due for its listeners. */
extern uint32_t future_turnover;

/* At the worker's end: cancels what is pending, and runs the listeners. */
void future_cancel_all(void);

/* Completes the promises that other threads have queued. */
void promise_start(void);
