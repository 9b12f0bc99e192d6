/* One question to the master, over its control socket, and the answer. */
#pragma once

#include "shared/base/problem.h"
#include "shared/ipc/message.h"

typedef struct question {
    message_type type;
    bool force;
    const char *control, *file; /* the socket, or else a file that names it; both may be NULL */
    uint64_t timeout;           /* 0 for no limit */
} question;

typedef struct answer {
    bool succeeded;
    char *text; /* the caller frees it */
} answer;

/* Waits for the answer, and after a stop for the master's exit. If either does not come, the text
 * is NULL and the problem says why. */
answer exchange_ask(const question *q, problem *p);
