/* Starts processes. */
#pragma once

#include "master/supervise/snapshot.h"
#include "shared/ipc/channel.h"
#include "shared/ipc/launch.h"

/* Starts a worker from a snapshot, and sends it `orders`. Returns its pid, or -1 and the problem.
 */
pid_t spawn_worker(const snapshot *s, launch orders, channel **control, channel_receiver *receiver,
                   void *arg, problem *p);

/* Returns as fork does. The child has every signal blocked, and none of the master's handlers run.
 */
pid_t spawn_fork(void);

/* "was killed by SIGSEGV", "exited with status 1". Valid until the next call. */
const char *spawn_describe_end(int wait_status);
