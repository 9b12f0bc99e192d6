/* Prometheus wants the lines of a family together, so a scrape goes through its reading once for
 * each family. */
#include "master/admin/scrape.h"

#include "master/admin/label.h"
#include "master/admin/ledger.h"
#include "master/admin/vitals.h"
#include "master/master.h"
#include "shared/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

#define NUMBER "%" PRIu64

struct scrape {
    reading reading;
    bool begun;
    size_t pass, row;
};

static void put_family(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP ferry_%s %s\n# TYPE ferry_%s %s\n", name, help, name, type);
}

static void put_gauge(FILE *out, const char *name, const char *help, uint64_t value) {
    put_family(out, name, "gauge", help);
    fprintf(out, "ferry_%s " NUMBER "\n", name, value);
}

#define COUNTER_ROW(name, help) {#name "_total", help},

static void put_server(FILE *out) {
    static const struct { const char *name, *help; } rows[] = {COUNTERS(COUNTER_ROW)};
    put_family(out, "build_info", "gauge", "The master's version");
    fputs("ferry_build_info{version=\"" FERRY_VERSION "\"} 1\n", out);
    put_gauge(out, "uptime_seconds", "Time since the server started",
              (clock_ms() - master.started_at) / 1000);
    put_gauge(out, "generation", "The generation that gets new connections",
              generation_current ? generation_current->number : 0);
    put_gauge(out, "ready", "Whether a new connection would be served", !vitals_obstacle());
    for (counter which = 0; which < COUNTER_COUNT; which++) {
        put_family(out, rows[which].name, "counter", rows[which].help);
        fprintf(out, "ferry_%s " NUMBER "\n", rows[which].name, generation_total(which));
    }
}

/* A worker's series are named by role and seat, so that reloads add none. Workers of two
 * generations that have the same seat are added up, or for `most`, the higher one counts. */
static const struct worker_family {
    const char *name, *help;
    size_t offset;
    double unit;
    bool most;
} worker_families[] = {
    {"worker_up", "Whether it serves and is not stalled", offsetof(vitals, up), 1, true},
    {"worker_connections", "Its open connections", offsetof(vitals, connections), 1, false},
    {"worker_tasks", "Its tasks with no outcome yet", offsetof(vitals, tasks), 1, false},
    {"worker_queued_tasks", "Its tasks that have not started", offsetof(vitals, queued), 1, false},
    {"worker_memory_bytes", "Its private resident memory", offsetof(vitals, memory), 1, false},
    {"worker_lag_seconds", "Its longest recent loop turn", offsetof(vitals, lag_ms), 1e-3, true},
};

typedef struct post {
    launch_role role;
    uint32_t seat;
    uint64_t values[COUNT_OF(worker_families)];
} post;

static size_t posts_add(post *posts, size_t count, const child *c) {
    post *p = posts;
    while (p != posts + count && (p->role != c->role || p->seat != c->index)) p++;
    p->role = c->role;
    p->seat = c->index;
    vitals v = vitals_of(c);
    for (size_t i = 0; i < COUNT_OF(worker_families); i++) {
        uint64_t value = *(const uint64_t *)((const char *)&v + worker_families[i].offset);
        if (!worker_families[i].most)
            p->values[i] += value;
        else if (value > p->values[i])
            p->values[i] = value;
    }
    return count + (p == posts + count);
}

static void put_workers(FILE *out) {
    size_t seats = 1, count = 0;
    LIST_EACH(generation, g, &generations, link) seats += g->segment.seat_count;
    post *posts = must_alloc(seats * sizeof *posts);
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) count = vitals_cover(c) ? posts_add(posts, count, c) : count;
    }
    for (size_t i = 0; i < COUNT_OF(worker_families); i++) {
        const struct worker_family *f = &worker_families[i];
        put_family(out, f->name, "gauge", f->help);
        for (const post *p = posts; p != posts + count; p++)
            fprintf(out, "ferry_%s{role=\"%s\",seat=\"%u\"} %.15g\n", f->name,
                    launch_role_name(p->role), p->seat, (double)p->values[i] * f->unit);
    }
    free(posts);
}

static void put_calls(FILE *out, const char *family, const reading_row *row) {
    fprintf(out, "ferry_%s{%s} " NUMBER "\n", family, row->series->labels, row->tally.count);
}

static void put_failures(FILE *out, const char *family, const reading_row *row) {
    fprintf(out, "ferry_%s{%s} " NUMBER "\n", family, row->series->labels, row->tally.failures);
}

/* Printing a float costs more than all the rest of a line, so each bound is printed once. */
static const char *bucket_bound(unsigned bucket) {
    static char texts[METER_BUCKETS][16] = {[METER_BUCKETS - 1] = "+Inf"};
    char *text = texts[bucket];
    if (!*text) snprintf(text, sizeof texts[0], "%g", (double)meter_bound(bucket) / 1e9);
    return text;
}

static void put_histogram(FILE *out, const char *family, const reading_row *row) {
    if (!row->tally.count) return;
    const char *labels = row->series->labels;
    uint64_t so_far = 0;
    for (unsigned i = 0; i < METER_BUCKETS; i++) {
        so_far += row->tally.buckets[i];
        fprintf(out, "ferry_%s_bucket{%s,le=\"%s\"} " NUMBER "\n", family, labels, bucket_bound(i),
                so_far);
    }
    fprintf(out, "ferry_%s_sum{%s} %.9f\n", family, labels, row->tally.seconds);
    fprintf(out, "ferry_%s_count{%s} " NUMBER "\n", family, labels, so_far);
}

static void put_metric(FILE *out, const char *family, const reading_row *row) {
    const series *s = row->series;
    const char *suffix = s->type == SERIES_COUNTER ? "_total" : "";
    fprintf(out, "# HELP %s%s ", s->name, suffix);
    label_escape(out, s->help, "\\");
    fprintf(out, "\n# TYPE %s%s %s\n%s%s ", s->name, suffix, s->kind, s->name, suffix);
    if (s->type == SERIES_COUNTER)
        fprintf(out, NUMBER "\n", row->tally.count);
    else
        fprintf(out, "%" PRId64 "\n", (int64_t)row->tally.count);
}

static const struct pass {
    const char *family; /* NULL for the modules' metrics, of which each is a family */
    const char *type, *help;
    void (*put)(FILE *out, const char *family, const reading_row *row);
} passes[] = {
    {"handler_calls_total", "counter", "Calls of a method, route or task", put_calls},
    {"handler_failures_total", "counter", "Those that ended in a failure", put_failures},
    {"handler_duration_seconds", "histogram",
     "Time from a call's start to its outcome, from a weighted sample when calls are many",
     put_histogram},
    {NULL, NULL, NULL, put_metric},
};

scrape *scrape_new(void) {
    scrape *s = must_alloc(sizeof *s);
    s->reading = ledger_read();
    return s;
}

void scrape_free(scrape *s) {
    if (s) free(s->reading.rows);
    free(s);
}

bool scrape_continue(scrape *s, FILE *out) {
    if (!s->begun) {
        put_server(out);
        put_workers(out);
        s->begun = true;
    }
    if (s->pass == COUNT_OF(passes) || !s->reading.count) return false;
    const struct pass *p = &passes[s->pass];
    const reading_row *row = &s->reading.rows[s->row];
    if (p->family && !s->row) put_family(out, p->family, p->type, p->help);
    if ((row->series->type == SERIES_CALLS) == (p->family != NULL)) p->put(out, p->family, row);
    s->row = (s->row + 1) % s->reading.count;
    s->pass += !s->row;
    return true;
}
