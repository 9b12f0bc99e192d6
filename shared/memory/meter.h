/* What a worker counts for one registered thing: a method, route or task, or a module's metric. */
#pragma once

#include <ferry.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

enum { METERS_PER_SEAT = 1 << 16, METER_BUCKETS = 23 };

/* A worker claims the next of its seat's meters when it first uses an entry, fills in `id`, and
 * then raises the seat's `meters`. So what is never used takes no memory. Only that worker writes,
 * one whole word at a time. After waitpid the master adds the meters to its totals, and the next
 * worker starts with none. The master checks `meters`, `id` and `seconds` before it uses them. */
typedef struct meter {
    alignas(
        64) uint64_t count; /* of calls, or a metric's value; plain, to add in one instruction */
    int64_t untimed;        /* calls that are to pass before one is timed */
    _Atomic uint64_t failures;
    _Atomic double seconds;
    _Atomic uint32_t id;
    uint16_t shift, timed; /* from here to the buckets, see worker/metrics/meter.c */
    uint64_t block_end, counted, since;
    _Atomic uint64_t buckets[METER_BUCKETS];
} meter;

/* The longest duration in each bucket but the last, in nanoseconds: 1, 2.5, 5, 10 µs, up to 10 s.
 */
static inline uint64_t meter_bound(unsigned bucket) {
    static const uint64_t steps[] = {1000, 2500, 5000};
    static const uint64_t decades[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    return steps[bucket % 3] * decades[bucket / 3];
}

/* Whether a module's metric may have this name, which becomes a name in Prometheus. */
static inline bool meter_name_is_valid(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    const char *last_word = strrchr(name, '_');
    return name[0] >= 'A' && name[0] != '_' && !name[strspn(name, allowed)] &&
           strncmp(name, "ferry_", strlen("ferry_")) != 0 && strcmp(name, "ferry") != 0 &&
           !(last_word && strcmp(last_word, "_total") == 0);
}
