/* Futures for a connection's flush and close. */
#pragma once

#include "worker/connection/conn.h"

void waiter_sent(conn *c, size_t bytes);
void waiter_closed(conn *c);

/* The pins that only a close can release, so that a close must not wait for them. */
uint32_t waiter_close_pins(const conn *c);

/* Whether it is pinned, and only by what waits for its close. */
bool waiter_alone_pins(const conn *c);
