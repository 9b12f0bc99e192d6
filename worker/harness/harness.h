/* What the files of the harness share. */
#pragma once

#include "shared/base/problem.h"
#include "worker/bus/outbox.h"
#include "worker/connection/conn.h"

#include <ferry_harness.h>

extern problem harness_trouble;

/* Runs turns until nothing is left to do at this moment. */
void harness_settle(void);

/* Moves the clock to the next timer, but not past `limit`. Returns false if it is there already. */
bool harness_skip(uint64_t limit);

/* Delivers what clients have sent to connections that are reading. Returns whether there was any.
 */
bool client_deliver_all(void);

/* A saved_maker: a frozen connection that will serve the client of the old one, which is `arg`. */
conn *client_make_heir(const endpoint *e, const peer *from, void *arg);
void client_switch_to(conn *heir);

void client_free_all(void);

/* The router, run in this process for its one worker. */
extern const courier lone_courier;
void lone_bus_start(void);
void lone_bus_stop(void);
