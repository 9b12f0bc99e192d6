/* Gives connections whose calls are always in flight a quiet moment in which to move. */
#pragma once

#include "worker/outbound/link.h"

/* Prepares for a retirement that ends at `deadline`. `turned` is called whenever a hold begins or
 * ends. */
void hold_plan(uint64_t deadline, void (*turned)(void));

/* Begins the first hold, unless that has been done. The rest follow by themselves. */
void hold_start(void);
void hold_stop(void);
bool hold_first_is_over(void);

/* Holds the group's input back, if this is the time for it. */
void hold_group(const link_group *g);
void hold_release(conn *c);
