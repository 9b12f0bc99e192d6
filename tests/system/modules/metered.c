/* Handlers with known durations, awkward names, and metrics of a module's own. */
#include "testing.h"

#include <time.h>

static ferry_metric *orders, *level;

static int nothing(ferry_call *call) {
    return 0;
}

static int raise_fault(ferry_call *call) {
    return fault_raise(ferry_get_str(ferry_args(call)));
}

static int fail(ferry_call *call) {
    return FERRY_EARGS;
}

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int spin(ferry_call *call) {
    int64_t length = ferry_get_i32(ferry_args(call));
    for (int64_t end = length ? microseconds() + length : 0; end && microseconds() <= end;)
        continue;
    return 0;
}

static int nap_again(ferry_call *call) {
    return ferry_await(call, ferry_sleep(30), NULL, NULL);
}

static int nap_twice(ferry_call *call) {
    return ferry_await(call, ferry_sleep(30), nap_again, NULL);
}

static int broadcast(ferry_call *call) {
    return ferry_await(call, ferry_broadcast("chore", NULL), NULL, NULL);
}

static int order(ferry_call *call) {
    return ferry_metric_add(orders, ferry_get_i64(ferry_args(call)));
}

static int set_level(ferry_call *call) {
    return ferry_metric_set(level, ferry_get_i64(ferry_args(call)));
}

FERRY_MODULE(m) {
    orders = ferry_counter(m, ferry_setting(m, "counter", "shop_orders"), "Orders\n\\ \"taken\"");
    level = ferry_gauge(m, "shop_level", NULL);
    for (int64_t i = ferry_setting_int(m, "extra", 0); i--;) {
        char name[64];
        snprintf(name, sizeof name, "GET /extra/%d", (int)i);
        ferry_route(m, name, nothing, NULL);
        ferry_method(m, name + strlen("GET /"), nothing, NULL);
    }
    ferry_method(m, "odd\"\\\n\x1b[2J\xff漢", nothing, NULL);
    ferry_method(m, "fault", raise_fault, NULL);
    ferry_blocking_method(m, "task_fault", raise_fault, NULL);
    ferry_method(m, "spin", spin, NULL);
    ferry_method(m, "nap_twice", nap_twice, NULL);
    ferry_method(m, "broadcast", broadcast, NULL);
    ferry_task(m, "chore", nothing, NULL);
    ferry_method(m, "order", order, NULL);
    ferry_blocking_method(m, "task_order", order, NULL);
    ferry_method(m, "set_level", set_level, NULL);
    ferry_blocking_method(m, "task_set_level", set_level, NULL);
    ferry_route(m, "GET /users/{id}", nothing, NULL);
    return ferry_blocking_route(m, "GET /broken", fail, NULL);
}
