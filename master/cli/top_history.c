/* Turns totals into rates. Time is the master's own, so a slow terminal skews nothing. */
#include "master/cli/top_history.h"

#include "master/cli/status_table.h"
#include "shared/base/must.h"
#include "shared/memory/meter.h"

#include <math.h>
#include <stdlib.h>

static const char *sort_key;

static double number(json_object *parent, const char *key) {
    return json_object_get_double(status_member(parent, key));
}

static void put_number(json_object *o, const char *key, double value) {
    json_object_object_add(o, key, json_object_new_double(value));
}

static double growth(json_object *now, json_object *before, const char *key) {
    return fmax(number(now, key) - number(before, key), 0);
}

static double seconds_between(json_object *now, json_object *before) {
    return fmax(growth(now, before, "uptime_ms"), 1) / 1000;
}

static json_object *element(json_object *array, size_t index) {
    return index < status_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

static json_object *worker_with_pid(json_object *status, double pid) {
    json_object *all = status_member(status, "workers");
    for (size_t i = 0; i < status_length(all); i++)
        if (number(element(all, i), "pid") == pid) return element(all, i);
    return NULL;
}

/* A turn is counted when it ends, so one that lasts a whole interval shows only as running code. */
static void workers_measure(json_object *now, json_object *before, double *point) {
    json_object *all = status_member(now, "workers");
    for (size_t i = 0; i < status_length(all); i++) {
        json_object *w = element(all, i), *earlier = worker_with_pid(before, number(w, "pid"));
        if (!json_object_is_type(w, json_type_object)) continue;
        double busy = growth(w, earlier, "busy_ms") / 1000 / seconds_between(now, before);
        bool held = busy == 0 && status_member(w, "running") && status_member(earlier, "running");
        put_number(w, "busy", held ? 1 : fmin(busy, 1));
        put_number(w, "lag", number(w, "lag_ms") / 1000);
        point[TREND_QUEUED] += number(w, "queued");
        point[TREND_LAG] = fmax(point[TREND_LAG], number(w, "lag"));
    }
}

static void point_add(history *h, json_object *now, json_object *before) {
    memmove(h->points + 1, h->points, sizeof h->points - sizeof h->points[0]);
    h->point_count += h->point_count < HISTORY_POINTS;
    double *point = memset(h->points[0], 0, sizeof h->points[0]);
    double seconds = seconds_between(now, before);
    json_object *totals = status_member(now, "counters");
    json_object *earlier = status_member(before, "counters");
    point[TREND_CALLS] = growth(totals, earlier, "calls") / seconds;
    point[TREND_FAILURES] = growth(totals, earlier, "calls_failed") / seconds;
    point[TREND_WRITES] = growth(totals, earlier, "flushes") / seconds;
    point[TREND_TASKS] = growth(totals, earlier, "tasks_run") / seconds;
    json_object *living = status_member(now, "generations");
    for (size_t i = 0; i < status_length(living); i++)
        point[TREND_CONNECTIONS] += number(element(living, i), "connections");
    workers_measure(now, before, point);
}

void history_clear(history *h) {
    while (h->status_count) json_object_put(h->statuses[--h->status_count]);
    h->point_count = 0;
}

void history_add(history *h, json_object *status) {
    if (h->status_count && (number(status, "pid") != number(h->statuses[0], "pid") ||
                            number(status, "uptime_ms") < number(h->statuses[0], "uptime_ms")))
        history_clear(h); /* it is another server */
    if (h->status_count) point_add(h, status, h->statuses[0]);
    if (h->status_count > HISTORY_WINDOW) json_object_put(h->statuses[--h->status_count]);
    memmove(h->statuses + 1, h->statuses, h->status_count++ * sizeof(json_object *));
    h->statuses[0] = status;
}

static const char *const naming_keys[] = {"kind", "module", "name"};

static char *handler_key(json_object *handler) {
    const char *part[COUNT_OF(naming_keys)];
    for (size_t i = 0; i < COUNT_OF(part); i++)
        part[i] = ferry_cstr(json_object_get_string(status_member(handler, naming_keys[i]))).ptr;
    return must_format("%s\n%s\n%s", part[0], part[1], part[2]);
}

/* The bound of the bucket that holds that call, counted from the quickest. */
static double bound_of_rank(const double *buckets, double rank) {
    for (unsigned i = 0; i < METER_BUCKETS - 1; i++)
        if ((rank -= buckets[i]) <= 0) return (double)meter_bound(i) / 1e9;
    return INFINITY;
}

/* NULL if nothing has happened. */
static json_object *handler_measure(json_object *now, json_object *before, double seconds) {
    double buckets[METER_BUCKETS], ended = 0;
    for (size_t i = 0; i < METER_BUCKETS; i++) {
        buckets[i] = fmax(json_object_get_double(element(status_member(now, "buckets"), i)) -
                              json_object_get_double(element(status_member(before, "buckets"), i)),
                          0);
        ended += buckets[i];
    }
    if (ended + growth(now, before, "calls") == 0) return NULL;
    json_object *row = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(naming_keys); i++)
        json_object_object_add(row, naming_keys[i],
                               json_object_get(status_member(now, naming_keys[i])));
    put_number(row, "calls", number(now, "calls"));
    put_number(row, "rate", growth(now, before, "calls") / seconds);
    put_number(row, "failure_rate", growth(now, before, "failures") / seconds);
    if (ended == 0) return row;
    put_number(row, "load", growth(now, before, "seconds") / seconds);
    put_number(row, "mean", growth(now, before, "seconds") / ended);
    put_number(row, "p50", bound_of_rank(buckets, ended * 0.5));
    put_number(row, "p99", bound_of_rank(buckets, ended * 0.99));
    return row;
}

static int rows_compare(const void *a, const void *b) {
    json_object *first = *(json_object *const *)a, *second = *(json_object *const *)b;
    const char *key = number(first, sort_key) != number(second, sort_key) ? sort_key : "mean";
    return (number(first, key) < number(second, key)) - (number(first, key) > number(second, key));
}

json_object *history_handlers(const history *h, const char *order) {
    json_object *now = h->statuses[0], *before = h->statuses[h->status_count - 1];
    json_object *rows = json_object_new_array(), *earlier = json_object_new_object();
    json_object *all = status_member(before, "handlers");
    for (size_t i = 0; i < status_length(all); i++) {
        char *key = handler_key(element(all, i));
        json_object_object_add(earlier, key, json_object_get(element(all, i)));
        free(key);
    }
    all = status_member(now, "handlers");
    for (size_t i = 0; i < status_length(all); i++) {
        char *key = handler_key(element(all, i));
        json_object *row = handler_measure(element(all, i), status_member(earlier, key),
                                           seconds_between(now, before));
        if (row) json_object_array_add(rows, row);
        free(key);
    }
    json_object_put(earlier);
    sort_key = order;
    json_object_array_sort(rows, rows_compare);
    return rows;
}
