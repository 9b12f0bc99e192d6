/* A hierarchical timing wheel. Read a time as digits of six bits: a timer lies at the level of the
 * highest digit in which its deadline differs from `position`, in the slot of that digit. When
 * `position` reaches a slot, its timers sink to lower levels or fall due. */
#include "worker/loop/wheel.h"

enum { DIGIT_BITS = 6, SLOTS = 1 << DIGIT_BITS, LEVELS = 10 };

#define LATEST (((uint64_t)1 << (DIGIT_BITS * LEVELS)) - 1)

static list slots[LEVELS][SLOTS];
static uint64_t occupied[LEVELS]; /* a slot without its bit is unset; one with it may be empty */
static list due = LIST_INIT(due);
static uint64_t position;

static void wheel_place(timer *t) {
    if (t->deadline <= position) {
        list_append(&due, &t->link);
        return;
    }
    unsigned level = (63 - (unsigned)__builtin_clzll(t->deadline ^ position)) / DIGIT_BITS;
    unsigned digit = (t->deadline >> (level * DIGIT_BITS)) % SLOTS;
    if (!(occupied[level] >> digit & 1)) list_init(&slots[level][digit]);
    occupied[level] |= (uint64_t)1 << digit;
    list_append(&slots[level][digit], &t->link);
}

void timer_start(timer *t, uint64_t deadline) {
    timer_stop(t);
    t->deadline = deadline < LATEST ? deadline : LATEST;
    wheel_place(t);
}

/* The first slot that holds a timer, and the time at which it starts. */
static list *wheel_first(uint64_t *start) {
    for (unsigned level = 0; level < LEVELS; level++) {
        for (; occupied[level]; occupied[level] &= occupied[level] - 1) {
            unsigned digit = (unsigned)__builtin_ctzll(occupied[level]), shift = level * DIGIT_BITS;
            if (list_empty(&slots[level][digit])) continue;
            *start = ((position >> shift) / SLOTS * SLOTS + digit) << shift;
            return &slots[level][digit];
        }
    }
    *start = UINT64_MAX;
    return NULL;
}

uint64_t wheel_next(void) {
    uint64_t start = position;
    if (list_empty(&due)) wheel_first(&start);
    return start;
}

void wheel_run(uint64_t now) {
    uint64_t start;
    for (list *slot; now > position && (slot = wheel_first(&start)) && start <= now;) {
        position = start;
        for (list *link; (link = list_shift(slot));) wheel_place(CONTAINER_OF(link, timer, link));
    }
    if (now > position) position = now;

    list firing = LIST_INIT(firing); /* a timer that restarts itself waits for the next run */
    list_splice(&firing, &due);
    while (!list_empty(&firing)) {
        timer *t = CONTAINER_OF(firing.next, timer, link);
        timer_stop(t);
        t->fire(t);
    }
}
