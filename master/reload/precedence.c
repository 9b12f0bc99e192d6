/* A process that starts computes for milliseconds, and a worker that wakes beside it would wait out
 * its time slice. Since Linux 6.12 a task with a shorter slice is let in at once, with no larger
 * share of the CPU and no privilege. Earlier kernels ignore the request. It does not last, because
 * a worker that always interrupts the others gets its work in smaller batches. */
#include "master/reload/precedence.h"

#include "master/supervise/generation.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHORTEST_SLICE_NS = 100000 };

/* The first form of the kernel's struct sched_attr, which glibc declares only from 2.41. */
typedef struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
} scheduling;

static bool scheduling_read(pid_t pid, scheduling *s) {
    return !syscall(SYS_sched_getattr, pid, s, sizeof *s, 0) && s->policy == SCHED_OTHER;
}

static void slice_set(const child *c, uint64_t slice) {
    scheduling s;
    if (c->role != LAUNCH_IO || c->state < CHILD_READY || !scheduling_read(c->pid, &s)) return;
    s.slice = slice;
    syscall(SYS_sched_setattr, c->pid, &s, 0);
}

void precedence_grant(void) {
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) slice_set(c, SHORTEST_SLICE_NS);
    }
}

/* A worker began with the master's slice. */
void precedence_withdraw(void) {
    scheduling own;
    if (!generation_current || !scheduling_read(0, &own)) return;
    CHILD_EACH(c, generation_current) slice_set(c, own.slice);
}
