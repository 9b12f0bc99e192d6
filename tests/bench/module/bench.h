/* bench.so: the work that the benchmarks time and demo.so does not offer. Each function here has a
 * twin in peers/netty. */
#pragma once

#include <ferry.h>

int tasks_register(ferry_module *m);
int calls_register(ferry_module *m);
int routes_register(ferry_module *m);
