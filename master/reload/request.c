/* The queue of reloads, rollbacks and upgrades. Like requests that are still waiting merge. */
#include "master/reload/request.h"

#include "master/control/control.h"
#include "master/master.h"

#include <stdlib.h>

static list requests = LIST_INIT(requests);

static request *request_add(message_type kind, bool force) {
    request *r = must_alloc(sizeof *r);
    *r = (request){.kind = kind, .force = force};
    list_init(&r->clients);
    list_append(&requests, &r->link);
    return r;
}

void request_submit(message_type kind, bool force, list *client) {
    request *r = list_empty(&requests) ? NULL : CONTAINER_OF(requests.prev, request, link);
    if (!r || r->begun || r->kind != kind || r->force != force) r = request_add(kind, force);
    if (client) list_append(&r->clients, client);
    if (master.stopping) request_end(r, false, "the server is stopping");
}

request *request_first(void) {
    return list_empty(&requests) ? NULL : CONTAINER_OF(requests.next, request, link);
}

const char *request_name(const request *r) {
    return r->kind == MESSAGE_RELOAD     ? "reload"
           : r->kind == MESSAGE_ROLLBACK ? "rollback"
                                         : "upgrade";
}

void request_end(request *r, bool succeeded, const char *text) {
    control_answer(&r->clients, succeeded, text);
    list_remove(&r->link);
    free(r);
}

void request_carry_all(carrier *c) {
    for (list *at = requests.next; carry_more(c, at != &requests); at = at->next) {
        request *r =
            carrier_is_reading(c) ? request_add(0, false) : CONTAINER_OF(at, request, link);
        CARRY(c, r->kind);
        CARRY(c, r->force);
        CARRY(c, r->begun);
        control_carry_clients(c, &r->clients);
    }
}
