/* The parts of a connection's output that settling needs. */
#pragma once

#include "worker/connection/conn.h"

/* Sends once, if there is anything to send, and tells the handlers of any change. */
void output_flush(conn *c);

/* Whether all output has gone, and with TLS the close_notify that this sends after it. */
bool output_conclude(conn *c);
