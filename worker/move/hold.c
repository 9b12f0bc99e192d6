/* Holds and times of service alternate, and each pair is twice as long as the one before. The last
 * hold lasts to the deadline. */
#include "worker/move/hold.h"

#include "worker/bus/bus.h"
#include "worker/bus/outbox.h"
#include "worker/connection/waiter.h"
#include "worker/loop/turn.h"

#include <sys/param.h>

enum { FIRST_HOLD_MS = 50, LONGEST_HOLD_MS = 1000, RELIEF_EVERY_MS = 5 };

static struct {
    timer timer;
    timer relief; /* after the first quarter of a hold, actors may not keep the bus full */
    bool active;
    bool thorough; /* every other time: see hold_group */
    uint64_t length, last_at;
    void (*turned)(void);
} hold;

/* An actor's input is the bus. */
static void hold_conn(conn *c) {
    if (!presence_is_taken(c) || (c->pauses & PAUSE_BUS)) outbox_hurry();
    if (c->pauses & PAUSE_MOVE) return;
    conn_pause(c, PAUSE_MOVE);
    if (!conn_has_socket(c)) bus_detach(c);
}

void hold_release(conn *c) {
    if (c->phase == CONN_FROZEN) return;
    conn_resume(c, PAUSE_MOVE);
    bus_attach(c);
}

/* What pins the owner may be waiting for a reply on one of its outbound connections, or may have
 * been started by their input. Only trying both ways can tell. */
void hold_group(const link_group *g) {
    if (!hold.active) return;
    if (waiter_alone_pins(g->members[0])) { /* no quiet moment would free it */
        for (uint32_t i = 0; i < g->count; i++) hold_release(g->members[i]);
        return;
    }
    hold_conn(g->members[0]);
    for (uint32_t i = 1; i < g->count; i++) {
        conn *c = g->members[i];
        if (!c->extras->awaited && (hold.thorough || !g->members[0]->pins))
            hold_conn(c);
        else
            hold_release(c);
    }
}

bool hold_first_is_over(void) {
    return hold.length > FIRST_HOLD_MS;
}

static void hold_relieve(timer *t) {
    bus_relieve();
    timer_start(t, turn_time + RELIEF_EVERY_MS);
}

static void hold_begin(void) {
    bool last = hold_first_is_over() && turn_time + hold.length >= hold.last_at;
    hold.active = true;
    hold.thorough = hold_first_is_over() && !last && !hold.thorough;
    timer_start(&hold.relief, turn_time + hold.length / 4);
    if (!last) timer_start(&hold.timer, turn_time + hold.length);
}

void hold_stop(void) {
    hold.active = false;
    timer_stop(&hold.relief);
    timer_stop(&hold.timer);
    LIST_EACH(conn, c, &conn_all, link) hold_release(c);
}

static void hold_turn(timer *t) {
    if (hold.active) {
        hold_stop();
        timer_start(&hold.timer, turn_time + hold.length);
        hold.length = MIN(hold.length * 2, LONGEST_HOLD_MS);
    } else {
        hold_begin();
    }
    hold.turned();
}

void hold_start(void) {
    if (!hold.active && !timer_running(&hold.timer)) hold_turn(NULL);
}

void hold_plan(uint64_t deadline, void (*turned)(void)) {
    hold.timer.fire = hold_turn;
    hold.relief.fire = hold_relieve;
    hold.turned = turned;
    hold.length = FIRST_HOLD_MS;
    hold.last_at = deadline - MIN(self.config->task_timeout, self.config->drain_timeout / 2);
}
