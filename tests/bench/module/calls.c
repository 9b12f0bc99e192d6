/* Methods that read values, notify, and use the table and metrics. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

typedef struct totals {
    int64_t values, integers, text_bytes;
    double floats;
} totals;

static ferry_metric *orders, *last_amount;

/* NOLINTNEXTLINE(misc-no-recursion): the listener's max_depth bounds it */
static void totals_add(totals *sums, ferry_in *in) {
    uint64_t inside = 0;
    sums->values++;
    switch (ferry_peek(in)) {
    case FERRY_INT:
        sums->integers += ferry_get_i32(in);
        break;
    case FERRY_FLOAT:
        sums->floats += ferry_get_double(in);
        break;
    case FERRY_STRING:
        sums->text_bytes += (int64_t)ferry_get_str(in).len;
        break;
    case FERRY_BOOL:
        sums->integers += ferry_get_bool(in);
        break;
    case FERRY_ARRAY:
        inside = ferry_get_array(in);
        break;
    case FERRY_MAP:
        inside = 2 * (uint64_t)ferry_get_map(in);
        break;
    default:
        ferry_get_nil(in);
    }
    while (inside--) totals_add(sums, in);
}

/* survey(value): reads all that is nested in the value, and returns a map of totals. */
static int survey(ferry_call *call) {
    totals sums = {0};
    totals_add(&sums, ferry_args(call));
    if (ferry_end(ferry_args(call))) return FERRY_EARGS;
    ferry_out *out = ferry_reply(call);
    ferry_put_map(out, 4);
    ferry_put_str(out, FERRY_STR("values"));
    ferry_put_int(out, sums.values);
    ferry_put_str(out, FERRY_STR("integers"));
    ferry_put_int(out, sums.integers);
    ferry_put_str(out, FERRY_STR("text"));
    ferry_put_int(out, sums.text_bytes);
    ferry_put_str(out, FERRY_STR("floats"));
    return ferry_put_double(out, sums.floats);
}

/* strip(prefix, strings): returns the strings, each without the prefix if it has it. */
static int strip(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    ferry_out *out = ferry_reply(call);
    ferry_str prefix = ferry_get_str(args);
    uint32_t count = ferry_get_array(args);
    ferry_put_array(out, count);
    while (count--) {
        ferry_str text = ferry_get_str(args);
        if (text.len > prefix.len && !memcmp(text.ptr, prefix.ptr, prefix.len))
            text = (ferry_str){text.ptr + prefix.len, text.len - prefix.len};
        ferry_put_str(out, text);
    }
    return ferry_end(args);
}

/* One of many methods. It adds its own number, so a wrong choice shows. */
static int numbered(ferry_call *call) {
    int64_t sum = ferry_get_i32(ferry_args(call)) + (intptr_t)ferry_call_arg(call);
    return ferry_end(ferry_args(call)) ? FERRY_EARGS : ferry_put_int(ferry_reply(call), sum);
}

/* store(key, value) */
static int store(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    ferry_str key = ferry_get_str(args), value = ferry_get_str(args);
    return ferry_end(args) ? FERRY_EARGS : ferry_table_set(key, value, 0);
}

/* fetch(key) */
static int fetch(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call)), value;
    int code = ferry_end(ferry_args(call)) ? FERRY_EARGS : ferry_table_get(key, &value);
    return code ? code : ferry_put_bin(ferry_reply(call), value);
}

/* tally(key): counts, and returns nil, since a script cannot foresee the count. */
static int tally(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call));
    return ferry_end(ferry_args(call)) ? FERRY_EARGS : ferry_table_increment(key, 1, 0, NULL);
}

/* tallied(): the count of the key "hits". */
static int tallied(ferry_call *call) {
    int64_t count;
    int code = ferry_table_increment(FERRY_STR("hits"), 0, 0, &count);
    return code ? code : ferry_put_int(ferry_reply(call), count);
}

/* ping(value): answers with the notification pong(value). */
static int ping(ferry_call *call) {
    ferry_out *value = ferry_pack();
    ferry_copy(value, ferry_args(call));
    if (ferry_end(ferry_args(call))) return FERRY_EARGS;
    return ferry_notify(ferry_call_ctx(call), "pong", value);
}

/* order(amount): counts it in the module's metrics. */
static int order(ferry_call *call) {
    int64_t amount = ferry_get_i32(ferry_args(call));
    if (ferry_end(ferry_args(call))) return FERRY_EARGS;
    ferry_metric_set(last_amount, amount);
    return ferry_metric_add(orders, 1);
}

int calls_register(ferry_module *m) {
    for (intptr_t n = ferry_setting_int(m, "names", 0); n--;) {
        char name[48];
        snprintf(name, sizeof name, "service.method%04d", (int)n);
        ferry_method(m, name, numbered, (void *)n); /* NOLINT(performance-no-int-to-ptr) */
    }
    ferry_method(m, "survey", survey, NULL);
    ferry_method(m, "strip", strip, NULL);
    ferry_method(m, "store", store, NULL);
    ferry_method(m, "fetch", fetch, NULL);
    ferry_method(m, "tally", tally, NULL);
    ferry_method(m, "tallied", tallied, NULL);
    ferry_method(m, "ping", ping, NULL);
    orders = ferry_counter(m, "bench_orders", "Calls of order");
    last_amount = ferry_gauge(m, "bench_last_amount", "The amount of the latest order");
    return ferry_method(m, "order", order, NULL);
}
