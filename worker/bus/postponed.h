/* Outcomes that wait until the worker has read the bus up to some position. */
#pragma once

#include <ferry.h>

/* Positions must not decrease. With 0 the future gets its outcome at once. */
void postponed_add(uint64_t position, ferry_future id, int code, ferry_str outcome);

/* Gives the outcomes that waited for no more than that position. */
void postponed_complete(uint64_t position);

bool postponed_any(void);
void postponed_free(void);
