/* Watches descriptors that are not connections. */
#pragma once

#include "shared/base/problem.h"

/* Set `ready` and `fd`, and zero the rest. Events are FERRY_READABLE and FERRY_WRITABLE. */
typedef struct poller {
    void (*ready)(struct poller *p, int events);
    int fd, events;
    uint32_t serial; /* 0 unless it is started */
} poller;

int poller_start(problem *p);

/* False in the test harness, and while modules register. */
bool poller_is_available(void);

/* Starts or changes it. With no events it keeps its place, and hears nothing. Returns 0, or -1 and
 * errno. */
int poller_watch(poller *p, int events);
void poller_stop(poller *p);

/* The one that is started on that descriptor, or NULL. */
poller *poller_find(int fd);
