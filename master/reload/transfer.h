/* The master's part in moving connections: it picks each batch's receiver, and is the one point
 * where a move commits. */
#pragma once

#include "master/reload/carry.h"
#include "master/supervise/child.h"

/* Starts a round: every connection is to go to the generation that has just become current. */
void transfer_redirect(void);

/* Numbers the rounds, so that a worker's late words about an earlier one are known as such. */
uint64_t transfer_round(void);

/* Why a batch from the generation that this round replaces was refused, or NULL if none was. */
const char *transfer_refusal(void);

/* While it is suspended, offers are sent back to be made again. */
void transfer_suspend(bool suspended);

/* Tells a worker to move its connections to the current generation. It keeps its deadline. */
void transfer_retire(child *c);

void transfer_offered(child *sender, message *m);
void transfer_restored(child *receiver, ferry_in *in);

/* What a dead worker had offered may still arrive. */
void transfer_orphan(const child *sender);

/* `crash` describes its end, or is NULL if no connection's state can have caused it. */
void transfer_child_gone(child *c, const char *crash);
void transfer_tick(uint64_t interval);

/* Whether the worker, or with NULL anybody, is a party to a batch that has no verdict yet. */
bool transfer_involves(const child *c);

/* Whether connections may still come to this generation. */
bool transfer_needs_trial(const generation *g);

void transfer_carry(carrier *c);
