/* Two readings of the clock cost as much as a whole quick call, so a busy entry is sampled. Its
 * calls are cut into blocks of 2^shift; one call of each block, chosen at random before it runs, is
 * timed and counts for the whole block. Every call has the same chance whatever its duration or its
 * place in a pattern, so the histogram is unbiased. The shift grows as soon as an entry has used up
 * its quota, and is set anew from its rate once a period. */
#include "worker/metrics/meter.h"

#include "shared/base/clock.h"
#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"
#include "worker/metrics/metric.h"

#include <sys/param.h>

/* Quotas are timed calls in a period. A stopwatch keeps the shift in its lowest bits. */
enum { PERIOD_MS = 1000, WORKER_QUOTA = 4096, LEAST_QUOTA = 16, MOST_QUOTA = 256, MOST_SHIFT = 15 };

meter meter_unclaimed;

static meter unpublished = {.untimed = INT64_MAX};
static meter *meters;
static uint32_t claimed;
static uint64_t dice;

void meter_start(void) {
    meters = segment_meters(&self.segment, self.index);
    dice = clock_ns() | 1;
}

static bool entry_has_meter(const entry *e) {
    return e->kind->runnable || e->kind->metered;
}

static meter *meter_claim(const entry *e) {
    if (!meters || !entry_has_meter(e)) return &unpublished;
    if (claimed == METERS_PER_SEAT) {
        log_limited(FERRY_WARN, "%s is not counted: a worker has %d meters", e->label,
                    METERS_PER_SEAT);
        return &unpublished;
    }
    meter *m = memset(&meters[claimed], 0, sizeof *m);
    m->id = e->id;
    atomic_store_explicit(&self.seat->meters, ++claimed, memory_order_release);
    return m;
}

meter *meter_of(const entry *e) {
    if (UNLIKELY(e->meter == &meter_unclaimed)) registry_entry(e->id)->meter = meter_claim(e);
    return e->meter;
}

static uint64_t quota(void) {
    return MAX(MIN(WORKER_QUOTA / claimed, MOST_QUOTA), LEAST_QUOTA);
}

/* Chooses the call to time in the block that follows that count. */
static void block_start(meter *m, uint64_t after) {
    dice ^= dice << 13;
    dice ^= dice >> 7;
    dice ^= dice << 17;
    m->block_end = after + (UINT64_C(1) << m->shift);
    m->untimed = (int64_t)(after - m->count + (dice >> 32 & ((1U << m->shift) - 1)));
}

static void period_start(meter *m, uint64_t now_ms) {
    m->timed = 0;
    m->since = now_ms;
    m->counted = m->count;
}

static void review_all(timer *t) {
    for (meter *m = meters; m != meters + claimed; m++) {
        if (!m->shift) continue;
        uint64_t elapsed = turn_time > m->since ? turn_time - m->since : 1;
        uint64_t rate = (m->count - m->counted) * PERIOD_MS / elapsed;
        for (m->shift = 0; m->shift < MOST_SHIFT && rate >> m->shift > quota() / 2;) m->shift++;
        period_start(m, turn_time);
        block_start(m, m->count);
        if (m->shift) timer_start(t, turn_time + PERIOD_MS);
    }
}

static void meter_thin(meter *m, uint64_t now_ms) {
    static timer review = {.fire = review_all};
    if (now_ms - m->since < PERIOD_MS && m->shift < MOST_SHIFT) m->shift++;
    period_start(m, now_ms);
    if (m->shift && !timer_running(&review)) timer_start(&review, now_ms + PERIOD_MS);
}

uint64_t meter_begin(uint32_t id) {
    const entry *e = registry_entry(id);
    bool first = e->meter == &meter_unclaimed;
    meter *m = meter_of(e);
    if (m == &unpublished) return 0;
    uint64_t now = clock_ns(), stopwatch = (now & ~(uint64_t)MOST_SHIFT) | m->shift;
    if (first) {
        m->count = 1;
        m->block_end = 1;
        m->since = now / 1000000;
    }
    if (++m->timed >= quota()) meter_thin(m, now / 1000000);
    block_start(m, m->block_end);
    return stopwatch;
}

void meter_end(uint32_t id, uint64_t stopwatch) {
    uint64_t took = clock_ns() - (stopwatch & ~(uint64_t)MOST_SHIFT);
    uint64_t weight = UINT64_C(1) << (stopwatch & MOST_SHIFT);
    meter *m = registry_entry(id)->meter;
    unsigned bucket = 0;
    while (bucket < METER_BUCKETS - 1 && took > meter_bound(bucket)) bucket++;
    double seconds = atomic_load_explicit(&m->seconds, memory_order_relaxed);
    atomic_store_explicit(&m->seconds, seconds + (double)took * (double)weight * 1e-9,
                          memory_order_relaxed);
    meter_add(&m->buckets[bucket], weight);
}

void meter_fail(uint32_t id) {
    const entry *e = registry_entry(id);
    if (e && e->meter != &meter_unclaimed) meter_add(&e->meter->failures, 1);
}

void meter_introduce(ferry_out *out) {
    uint32_t count = 0;
    for (uint32_t id = 1; id <= registry_count(); id++)
        count += entry_has_meter(registry_entry(id));
    ferry_put_array(out, count);
    for (uint32_t id = 1; id <= registry_count(); id++) {
        const entry *e = registry_entry(id);
        const ferry_metric *metric = metric_from(e);
        if (!entry_has_meter(e)) continue;
        ferry_put_array(out, 5);
        ferry_put_uint(out, id);
        writer_put_string(out, !metric ? e->kind->noun : metric->gauge ? "gauge" : "counter");
        writer_put_string(out, e->module->config->name);
        writer_put_string(out, e->name);
        writer_put_string(out, metric ? metric->help : "");
    }
}
