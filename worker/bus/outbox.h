/* This worker's way onto the bus. Everything goes through the master, also to a local connection,
 * so that all workers see one order. */
#pragma once

#include "shared/bus/stream.h"

/* How the outbox reaches whoever empties it. */
typedef struct courier {
    void (*wake)(void);
    void (*wait)(bool (*done)(void)); /* blocks a task */
} courier;

extern const courier master_courier;

void outbox_start(const courier *c);
void outbox_stop(void);

/* A module's record: it may be refused, and it holds back the sender while the bus is backed up. */
int outbox_send(const record *r);

/* The host's own, which must not be refused. */
void outbox_post(const record *r);

/* Whether too much is waiting for more to be accepted. Each yes is counted. */
bool outbox_refuses(void);

/* Asks the master to take what has been sent so far, even if the bus is full. */
void outbox_hurry(void);

void outbox_wake_master(void);
size_t outbox_largest_payload(void);

/* How many records have been sent, and how many of those the master has put in order. */
uint64_t outbox_sent(void);
uint64_t outbox_taken(void);

/* Blocks a task until every worker can read them all. */
void outbox_wait_until_on_bus(void);
