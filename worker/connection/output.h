/* The parts of a connection's output that settling needs. */
#pragma once

#include "worker/connection/conn.h"

/* Sends once, if there is anything to send, and tells the handlers of any change. */
void output_flush(conn *c);

/* Whether all output has gone, and with TLS the close_notify that this sends after it. */
bool output_conclude(conn *c);

/* Closes the connections that hold the most, while the worker is past max_worker_buffers. Call it
 * once a turn, and not inside a callback. */
void output_enforce_worker_limit(void);

/* The same after each step within a turn, which could otherwise take all memory before its end. */
void output_check_worker_limit(void);
