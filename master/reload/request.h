/* The queue of reloads, rollbacks and upgrades. The first is the one in progress. */
#pragma once

#include "master/reload/carry.h"
#include "shared/base/list.h"
#include "shared/ipc/message.h"

typedef struct request {
    list link;
    message_type kind;
    bool force;
    bool begun;
    list clients;
} request;

/* `kind` is MESSAGE_RELOAD, MESSAGE_ROLLBACK or MESSAGE_UPGRADE. The client, which may be NULL, is
 * answered when the request ends. */
void request_submit(message_type kind, bool force, list *client);

request *request_first(void);
const char *request_name(const request *r);

/* Answers its clients, and frees it. */
void request_end(request *r, bool succeeded, const char *text);

void request_carry_all(carrier *c);
