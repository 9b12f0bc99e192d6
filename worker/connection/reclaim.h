/* Closes connections while the worker is past max_worker_buffers. Not for use inside a callback. */
#pragma once

void reclaim_at_turn_end(void);

/* After each step of a turn, which could otherwise take all memory before its end. */
void reclaim_within_turn(void);
