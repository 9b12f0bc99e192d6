/* A worker's signals, environment and descriptor table. */
#pragma once

/* How long a worker goes on after the master has died. */
enum { PROCESS_ORPHAN_MS = 2000 };

/* `socket` is the control socket. */
void process_prepare(int socket);

/* Keeps other processes of the same user out of this one's memory, at the price of core dumps. */
void process_conceal(void);
