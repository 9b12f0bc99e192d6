/* The transport of a connection that has no socket. It swallows output, and never has input. */
#include "worker/connection/conn.h"

#include <stdlib.h>

static ssize_t send_nowhere(conn *c, ferry_str bytes) {
    return (ssize_t)bytes.len;
}

static void do_nothing(conn *c) {
}

static uint32_t nothing_unsent(conn *c) {
    return 0;
}

static void close_nothing(conn *c, bool reset) {
}

static void free_plainly(conn *c) {
    free(c);
}

const transport no_transport = {send_nowhere,   do_nothing,    do_nothing,
                                nothing_unsent, close_nothing, free_plainly};

conn *no_transport_conn(const endpoint *e, const peer *from, void *unused) {
    conn *c = must_alloc(sizeof *c);
    conn_init(c, &no_transport, e, from);
    return c;
}
