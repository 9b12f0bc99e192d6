/* What `top` remembers of the statuses that it has seen, and the rates that follow from them. */
#pragma once

#include <json-c/json.h>
#include <stddef.h>

enum { HISTORY_POINTS = 512, HISTORY_WINDOW = 5 };

typedef enum trend {
    TREND_CALLS,
    TREND_FAILURES,
    TREND_WRITES,
    TREND_TASKS,
    TREND_QUEUED,
    TREND_CONNECTIONS,
    TREND_LAG,
    TREND_COUNT
} trend;

/* An all-zero history is empty. Each array has the newest first. */
typedef struct history {
    json_object *statuses[HISTORY_WINDOW + 1];
    double points[HISTORY_POINTS][TREND_COUNT];
    size_t status_count, point_count;
} history;

/* Takes over the status, and adds "busy", a share of the time, and "lag" to its workers. */
void history_add(history *h, json_object *status);
void history_clear(history *h);

/* A row for each handler that was called within the window, the highest of the key `order` first:
 * kind, module, name, calls, rate, failure_rate, load, and in seconds mean, p50 and p99. The caller
 * puts it. */
json_object *history_handlers(const history *h, const char *order);
