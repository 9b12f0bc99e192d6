/* Adds up the workers' meters. A module may have written anything over them, so nothing that is
 * read there is used as an index or a length unchecked, and names come from the introduction. */
#include "master/admin/ledger.h"

#include "master/admin/label.h"
#include "shared/base/map.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

static map all;

static void series_free(series *s) {
    free(s->kind);
    free(s->module);
    free(s->name);
    free(s->labels);
}

static char *series_labels(const series *s) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    MUST(out);
    label_quote(out, "kind=", s->kind);
    label_quote(out, ",module=", s->module);
    label_quote(out, ",name=", s->name);
    MUST(fclose(out) == 0);
    return text;
}

/* A metric is known by its name alone, whichever module has it. */
static series *series_named(ferry_str kind, ferry_str module, ferry_str name) {
    series wanted = {.type = text_equal(kind, FERRY_STR("counter")) ? SERIES_COUNTER
                             : text_equal(kind, FERRY_STR("gauge")) ? SERIES_GAUGE
                                                                    : SERIES_CALLS,
                     .kind = label_clean(kind),
                     .name = label_clean(name)};
    wanted.module = label_clean(wanted.type == SERIES_CALLS ? module : FERRY_STR(""));
    wanted.labels = series_labels(&wanted);
    series *s = map_get(&all, text_from(wanted.labels));
    if (s || (wanted.type != SERIES_CALLS && !meter_name_is_valid(wanted.name))) {
        series_free(&wanted);
        return s;
    }
    s = memcpy(must_alloc(sizeof *s), &wanted, sizeof *s);
    map_put(&all, text_from(s->labels), s);
    return s;
}

/* Finds the series of each of the generation's ids, once its first worker is ready. */
static void generation_index(generation *g) {
    if (g->series || !buffer_length(&g->introduction)) return;
    ferry_in in = reader_over(buffer_bytes(&g->introduction));
    ferry_in labels = reader_over(ferry_get_packed(&in));
    g->series_count = ferry_get_array(&labels) + 1;
    g->series = must_alloc(g->series_count * sizeof(series *));
    ferry_get_packed(&in);
    for (uint32_t left = ferry_get_array(&in); left && ferry_get_array(&in); left--) {
        uint32_t id = ferry_get_u32(&in);
        ferry_str kind = ferry_get_str(&in), module = ferry_get_str(&in);
        ferry_str name = ferry_get_str(&in), help = ferry_get_str(&in);
        if (in.error || id >= g->series_count) return;
        series *s = g->series[id] = series_named(kind, module, name);
        if (!s || s->type == SERIES_CALLS) continue;
        free(s->help);
        s->help = label_clean(help);
    }
}

static void tally_add(tally *t, const meter *m) {
    double seconds = m->seconds;
    t->count += m->count;
    t->failures += m->failures;
    if (seconds > 0 && isfinite(t->seconds + seconds)) t->seconds += seconds;
    for (size_t i = 0; i < METER_BUCKETS; i++) t->buckets[i] += m->buckets[i];
}

/* Adds the worker's meters to a reading, or with NULL to the totals of workers that have ended. */
static void child_collect(const child *c, reading *into) {
    const generation *g = c->generation;
    if (g->kind != GENERATION_CODE) return;
    uint32_t claimed = c->seat->meters;
    claimed = MIN(claimed, MIN(g->series_count, METERS_PER_SEAT));
    const meter *meters = segment_meters(&g->segment, c->index);
    for (const meter *m = meters; m != meters + claimed; m++) {
        uint32_t id = m->id;
        series *s = id < g->series_count ? g->series[id] : NULL;
        if (!s || (!into && s->type == SERIES_GAUGE)) continue;
        if (!into && !s->ended) s->ended = must_alloc(sizeof *s->ended);
        tally_add(into ? &into->rows[s->row - 1].tally : s->ended, m);
    }
}

void ledger_settle(const child *c) {
    if (!c->seat->meters) return;
    generation_index(c->generation);
    child_collect(c, NULL);
}

reading ledger_read(void) {
    LIST_EACH(generation, g, &generations, link) generation_index(g);
    size_t cursor = 0;
    for (series *s; (s = map_next(&all, &cursor));) s->row = 0;
    reading r = {must_alloc((all.count + 1) * sizeof *r.rows), 0};
    LIST_EACH(generation, g, &generations, link) {
        for (uint32_t id = 0; id < g->series_count; id++) {
            series *s = g->series[id];
            if (!s || s->row) continue;
            r.rows[r.count] = (reading_row){s, s->ended ? *s->ended : (tally){0}};
            s->row = ++r.count;
        }
        CHILD_EACH(c, g) child_collect(c, &r);
    }
    return r;
}

static void tally_carry(carrier *c, tally *t) {
    uint64_t bits;
    memcpy(&bits, &t->seconds, sizeof bits);
    CARRY(c, bits);
    memcpy(&t->seconds, &bits, sizeof bits);
    CARRY(c, t->count);
    CARRY(c, t->failures);
    for (size_t i = 0; i < METER_BUCKETS; i++) CARRY(c, t->buckets[i]);
}

static void series_carry(carrier *c, series *s) {
    series read = {0};
    if (!s) s = &read;
    carry_string(c, &s->kind);
    carry_string(c, &s->module);
    carry_string(c, &s->name);
    if (s == &read) {
        s = series_named(ferry_cstr(read.kind), ferry_cstr(read.module), ferry_cstr(read.name));
        series_free(&read);
        MUST(s);
        s->ended = must_alloc(sizeof *s->ended);
    }
    tally_carry(c, s->ended);
}

void ledger_carry(carrier *c) {
    if (carrier_is_reading(c)) {
        while (carry_more(c, false)) series_carry(c, NULL);
        return;
    }
    size_t cursor = 0;
    for (series *s; (s = map_next(&all, &cursor));)
        if (s->ended && carry_more(c, true)) series_carry(c, s);
    carry_more(c, false);
}
