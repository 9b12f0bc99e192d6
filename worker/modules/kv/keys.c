/* The commands on keys, each a thin layer over the shared table. */
#include "commands.h"

enum { MILLISECOND = 1, SECOND = 1000 };

static int refuse(ferry_ctx *ctx, int code) {
    if (code == FERRY_EFULL)
        return resp_error(ctx, "OOM command not allowed when the table is at 'table_capacity'.");
    if (code == FERRY_ETOOBIG)
        return resp_error(ctx, "ERR string exceeds maximum allowed size (table_entry_size)");
    return resp_error(ctx, "ERR the table failed: %s", ferry_error_name(code));
}

static int refuse_number(ferry_ctx *ctx) {
    return resp_error(ctx, "ERR value is not an integer or out of range");
}

static int refuse_time(ferry_ctx *ctx, const char *command) {
    return resp_error(ctx, "ERR invalid expire time in '%s' command", command);
}

int keys_get(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    ferry_str value;
    int code = ferry_table_get(args[0], &value);
    if (!code) return resp_string(ctx, value);
    return code == FERRY_EUNKNOWN ? resp_nil(ctx) : refuse(ctx, code);
}

typedef struct set_options {
    bool if_absent, if_present;
    int64_t unit; /* of `time`; 0 if the key is not to expire */
    ferry_str time;
} set_options;

static bool set_options_parse(set_options *o, const ferry_str *args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool seconds = word_is(args[i], FERRY_STR("ex"));
        if (word_is(args[i], FERRY_STR("nx"))) {
            o->if_absent = true;
        } else if (word_is(args[i], FERRY_STR("xx"))) {
            o->if_present = true;
        } else if ((seconds || word_is(args[i], FERRY_STR("px"))) && !o->unit && i + 1 < count) {
            o->unit = seconds ? SECOND : MILLISECOND;
            o->time = args[++i];
        } else {
            return false;
        }
    }
    return !(o->if_absent && o->if_present);
}

/* The usual shape of a change that depends on the old value: read, then compare and set, and start
 * over if another worker came between. */
static int replace(ferry_str key, ferry_str value, uint64_t ttl) {
    ferry_str old;
    int code;
    do {
        if (!(code = ferry_table_get(key, &old)))
            code = ferry_table_compare_set(key, &old, value, ttl);
    } while (code == FERRY_ECONFLICT);
    return code;
}

int keys_set(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    set_options o = {0};
    int64_t ttl = 0;
    if (!set_options_parse(&o, args + 2, count - 2)) return resp_error(ctx, "ERR syntax error");
    if (o.unit) {
        if (!resp_parse_integer(o.time, &ttl)) return refuse_number(ctx);
        if (ttl <= 0 || __builtin_mul_overflow(ttl, o.unit, &ttl)) return refuse_time(ctx, "set");
    }
    int code = o.if_absent    ? ferry_table_compare_set(args[0], NULL, args[1], (uint64_t)ttl)
               : o.if_present ? replace(args[0], args[1], (uint64_t)ttl)
                              : ferry_table_set(args[0], args[1], (uint64_t)ttl);
    if (!code) return resp_ok(ctx);
    return code == FERRY_ECONFLICT || code == FERRY_EUNKNOWN ? resp_nil(ctx) : refuse(ctx, code);
}

/* Replies with how many of the keys the action found. */
static int tally(ferry_ctx *ctx, const ferry_str *keys, size_t count, int (*action)(ferry_str)) {
    int64_t found = 0;
    for (size_t i = 0; i < count; i++) {
        int code = action(keys[i]);
        if (code && code != FERRY_EUNKNOWN) return refuse(ctx, code);
        found += !code;
    }
    return resp_integer(ctx, found);
}

static int find(ferry_str key) {
    return ferry_table_ttl(key, &(uint64_t){0});
}

int keys_del(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return tally(ctx, args, count, ferry_table_delete);
}

int keys_exists(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return tally(ctx, args, count, find);
}

static int add(ferry_ctx *ctx, const ferry_str *args, size_t count, int64_t sign) {
    int64_t amount = 1, number;
    if (count > 1 && !resp_parse_integer(args[1], &amount)) return refuse_number(ctx);
    if (__builtin_mul_overflow(amount, sign, &amount))
        return resp_error(ctx, "ERR decrement would overflow");

    int code = ferry_table_increment(args[0], amount, 0, &number);
    if (code != FERRY_EARGS) return code ? refuse(ctx, code) : resp_integer(ctx, number);
    ferry_str value;
    if (ferry_table_get(args[0], &value) || !resp_parse_integer(value, &number))
        return refuse_number(ctx);
    return resp_error(ctx, "ERR increment or decrement would overflow");
}

int keys_incr(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return add(ctx, args, count, 1);
}

int keys_decr(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return add(ctx, args, count, -1);
}

static int expire(ferry_ctx *ctx, const ferry_str *args, int64_t unit, const char *command) {
    int64_t ttl;
    if (!resp_parse_integer(args[1], &ttl)) return refuse_number(ctx);
    if (__builtin_mul_overflow(ttl, unit, &ttl)) return refuse_time(ctx, command);
    int code = ttl > 0 ? ferry_table_expire(args[0], (uint64_t)ttl) : ferry_table_delete(args[0]);
    return code && code != FERRY_EUNKNOWN ? refuse(ctx, code) : resp_integer(ctx, !code);
}

int keys_expire(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return expire(ctx, args, SECOND, "expire");
}

int keys_pexpire(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return expire(ctx, args, MILLISECOND, "pexpire");
}

static int time_left(ferry_ctx *ctx, ferry_str key, uint64_t unit) {
    enum { NO_EXPIRY = -1, NO_KEY = -2 };
    uint64_t ttl;
    int code = ferry_table_ttl(key, &ttl);
    if (code) return code == FERRY_EUNKNOWN ? resp_integer(ctx, NO_KEY) : refuse(ctx, code);
    return resp_integer(ctx, ttl ? (int64_t)((ttl + unit / 2) / unit) : NO_EXPIRY);
}

int keys_ttl(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return time_left(ctx, args[0], SECOND);
}

int keys_pttl(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    return time_left(ctx, args[0], MILLISECOND);
}
