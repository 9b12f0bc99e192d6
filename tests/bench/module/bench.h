/* bench.so: the work that the benchmarks time and demo.so does not offer. Each function here has a
 * twin in peers/netty. */
#pragma once

#include <ferry.h>

enum { PIECE_COUNT = 256, PIECE_SIZE = 64 };

/* One of the payloads that the server makes for itself, which the driver's `piece` foresees. */
ferry_str piece_get(uint64_t number);

int tasks_register(ferry_module *m);
int calls_register(ferry_module *m);
int futures_register(ferry_module *m);
int messages_register(ferry_module *m);
int routes_register(ferry_module *m);
int pipelines_register(ferry_module *m);
