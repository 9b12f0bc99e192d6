/* One worker, as the master sees it: started, heard, told to finish, and buried. */
#pragma once

#include "master/supervise/generation.h"
#include "shared/codec/writer.h"

/* Its seat must have no process. A failure is dealt with as a crash. */
void child_start(child *c);

/* Whether its seat is empty, and any back-off is over. */
bool child_may_start(const child *c);

/* Listens on the control socket of a worker that an earlier master started. */
void child_attach(child *c, int socket);

/* Sends the message, if the worker is there to hear it, and frees the body. */
int child_send(child *c, message_type type, ferry_out *body, const int *fds, unsigned count);

/* Tells it to finish its work by the deadline and exit. */
void child_finish(child *c, uint64_t deadline);

/* `why` continues "worker 123 ...". */
void child_kill(child *c, const char *why);

void child_reap_all(void);

/* "io worker 123", valid until the next call. */
const char *child_name(const child *c);

/* " in HANDLER", or "" if it runs no module code. Valid until the next call. */
const char *child_whereabouts(const child *c);

/* Whether it is of a kind that is given connections. */
bool child_has_connections(const child *c);

/* Whether it has, or is about to have, connections that are not outbound. */
bool child_has_clients(const child *c);

/* Connections that wait in its inbox. */
uint32_t child_unread(const child *c);

/* Connections that it has or is about to have. */
uint64_t child_load(const child *c);

/* The same with its actors. */
static inline uint64_t child_burden(const child *c) {
    return child_load(c) + c->party.actors;
}

/* How many more it may be given now. */
uint32_t child_room(const child *c);
