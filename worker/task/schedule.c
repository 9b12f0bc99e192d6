/* Futures that time completes: sleeps, and calls on this loop. */
#include "shared/base/recycler.h"
#include "worker/loop/turn.h"
#include "worker/task/future.h"

typedef struct appointment {
    timer timer;
    future *future;
    void (*run)(void *arg);
    void *arg;
} appointment;

static recycler spare;

static void appointment_cancel(void *arg, int code) {
    timer_stop(&((appointment *)arg)->timer);
    recycler_give(&spare, arg);
}

static void appointment_keep(timer *t) {
    appointment due = *CONTAINER_OF(t, appointment, timer);
    recycler_give(&spare, CONTAINER_OF(t, appointment, timer));
    future_deliver(due.future, 0, FERRY_STR(""));
    if (!due.run) return;
    scope outer = scope_switch((scope){due.future->owner, due.future->activity});
    due.run(due.arg);
    scope_switch(outer);
}

ferry_future ferry_schedule(uint64_t delay, void (*run)(void *arg), void *arg) {
    if (!self_on_loop) return 0;
    appointment *a = recycler_take(&spare, sizeof *a);
    *a = (appointment){{.fire = appointment_keep}, future_new(), run, arg};
    future_on_abandon(a->future, appointment_cancel, a);
    /* The clock's millisecond has partly passed, and a wait must never be short. */
    timer_start(&a->timer, delay ? turn_after(delay) + 1 : 0);
    return a->future->id;
}

ferry_future ferry_sleep(uint64_t delay) {
    return ferry_schedule(delay, NULL, NULL);
}
