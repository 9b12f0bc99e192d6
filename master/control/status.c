/* The server's state as JSON. */
#include "master/control/status.h"

#include "master/admin/admin.h"
#include "master/admin/label.h"
#include "master/admin/ledger.h"
#include "master/admin/vitals.h"
#include "master/master.h"
#include "master/reload/reload.h"
#include "shared/base/clock.h"
#include "shared/memory/memfd.h"

#include <inttypes.h>
#include <json.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdlib.h>
#include <unistd.h>

static void put_number(json_object *o, const char *key, uint64_t value) {
    json_object_object_add(o, key, json_object_new_uint64(value));
}

static void put_text(json_object *o, const char *key, const char *text) {
    char *clean = text ? label_clean(ferry_cstr(text)) : NULL;
    json_object_object_add(o, key, clean ? json_object_new_string(clean) : NULL);
    free(clean);
}

static json_object *put_child(json_object *o, const char *key, json_object *value) {
    json_object_object_add(o, key, value);
    return value;
}

static json_object *append_object(json_object *array) {
    json_object *o = json_object_new_object();
    json_object_array_add(array, o);
    return o;
}

static void describe_worker(json_object *o, const child *c) {
    static const char *const states[] = {
        [CHILD_BACKOFF] = "backoff",   [CHILD_STARTING] = "starting",
        [CHILD_READY] = "ready",       [CHILD_RETIRING] = "retiring",
        [CHILD_STOPPING] = "stopping", [CHILD_DISMISSED] = "stopping"};
    put_number(o, "pid", (uint64_t)c->pid);
    put_text(o, "role", launch_role_name(c->role));
    put_number(o, "generation", c->generation->number);
    put_text(o, "state", c->stalled ? "stalled" : states[c->state]);
    vitals v = vitals_of(c);
    put_number(o, "connections", v.connections);
    put_number(o, "tasks", v.tasks);
    put_number(o, "queued", v.queued);
    put_number(o, "memory", v.memory);
    put_number(o, "busy_ms", v.busy_ns / 1000000);
    put_number(o, "lag_ms", v.lag_ms);
    ferry_str label = generation_label(c->generation, c->seat->activity);
    char *running = label.len ? label_clean(label) : NULL;
    put_text(o, "running", running);
    free(running);
    put_number(o, "restarts", c->restarts);
    put_text(o, "last_crash", c->last_crash);
}

static void describe_listeners(json_object *root, const generation *g) {
    json_object *all = put_child(root, "listeners", json_object_new_array());
    for (size_t i = 0; g && i < g->config->listener_count; i++) {
        json_object *o = append_object(all);
        char *url = listener_url(g->listeners[i]->fd, &g->config->listeners[i]);
        put_text(o, "url", url);
        put_text(o, "pipeline", g->config->listeners[i].pipeline);
        free(url);
    }
    put_text(root, "admin", admin_url());
}

/* Of the bytes that the workers have loaded, whatever is on disk now. NULL if memory is short. */
static const char *module_digest(snapshot *s, size_t index) {
    enum { TEXT_SIZE = BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1 };
    if (!s->digests) s->digests = must_alloc(s->modules.count * TEXT_SIZE);
    char *text = s->digests + index * TEXT_SIZE;
    if (*text) return text;
    ferry_str bytes = memfd_view(s->modules.fd[index]);
    if (!bytes.ptr) return NULL;
    struct sha256_ctx state;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&state);
    sha256_update(&state, bytes.len, (const uint8_t *)bytes.ptr);
    sha256_digest(&state, sizeof digest, digest);
    base16_encode_update(text, sizeof digest, digest);
    memfd_unview(bytes);
    return text;
}

static void describe_modules(json_object *parent, const generation *g) {
    json_object *all = put_child(parent, "modules", json_object_new_array());
    for (size_t i = 0; g && i < g->config->module_count; i++) {
        json_object *o = append_object(all);
        put_text(o, "name", g->config->modules[i].name);
        put_text(o, "path", g->config->modules[i].path);
        put_text(o, "sha256", module_digest(g->snapshot, i));
    }
}

static void describe_generation(json_object *o, generation *g) {
    uint64_t workers = 0, connections = 0;
    CHILD_EACH(c, g) {
        workers += vitals_cover(c);
        connections += vitals_cover(c) ? c->seat->connections : 0;
    }
    put_number(o, "number", g->number);
    put_text(o, "state",
             g == generation_current   ? "serving"
             : g->wanted && !g->served ? "starting"
                                       : "draining");
    put_number(o, "workers", workers);
    put_number(o, "connections", connections);
    describe_modules(o, g);
}

static void handler_print(FILE *out, const reading_row *row) {
    label_quote(out, "{ \"kind\": ", row->series->kind);
    label_quote(out, ", \"module\": ", row->series->module);
    label_quote(out, ", \"name\": ", row->series->name);
    fprintf(out, ", \"calls\": %" PRIu64 ", \"failures\": %" PRIu64 ", \"seconds\": %.9f",
            row->tally.count, row->tally.failures, row->tally.seconds);
    size_t used = METER_BUCKETS;
    while (used && !row->tally.buckets[used - 1]) used--;
    fputs(", \"buckets\": [", out);
    for (size_t i = 0; i < used; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", row->tally.buckets[i]);
    fputs("] }", out);
}

/* It goes in as finished text: a tree of a thousand histograms would take megabytes. */
static void describe_handlers(json_object *root, reading r) {
    char *text = NULL;
    size_t length = 0, listed = 0;
    FILE *out = open_memstream(&text, &length);
    MUST(out);
    fputs("[ ", out);
    for (const reading_row *row = r.rows; row != r.rows + r.count; row++) {
        if (row->series->type != SERIES_CALLS || !row->tally.count) continue;
        if (listed++) fputs(", ", out);
        handler_print(out, row);
    }
    fputs(" ]", out);
    MUST(fclose(out) == 0);
    json_object_set_serializer(put_child(root, "handlers", json_object_new_array()),
                               json_object_userdata_to_json_string, text,
                               json_object_free_userdata);
}

static void describe_ledger(json_object *root) {
    reading r = ledger_read();
    json_object *metrics = put_child(root, "metrics", json_object_new_object());
    for (const reading_row *row = r.rows; row != r.rows + r.count; row++) {
        if (row->series->type == SERIES_COUNTER)
            put_number(metrics, row->series->name, row->tally.count);
        if (row->series->type == SERIES_GAUGE)
            put_child(metrics, row->series->name, json_object_new_int64((int64_t)row->tally.count));
    }
    describe_handlers(root, r);
    free(r.rows);
}

static const char *server_state(void) {
    if (master.stopping) return "stopping";
    if (!generation_current) return "starting";
    return reload_in_progress() ? "reloading" : "running";
}

#define COUNTER_NAME(name, help) #name,

char *status_json(void) {
    static const char *const counter_names[] = {COUNTERS(COUNTER_NAME)};
    json_object *root = json_object_new_object();
    put_number(root, "pid", (uint64_t)getpid());
    put_text(root, "version", FERRY_VERSION);
    put_number(root, "generation", generation_current ? generation_current->number : 0);
    put_text(root, "state", server_state());
    put_number(root, "uptime_ms", clock_ms() - master.started_at);
    describe_listeners(root, generation_current);
    describe_modules(root, generation_current);

    json_object *living = put_child(root, "generations", json_object_new_array());
    json_object *workers = put_child(root, "workers", json_object_new_array());
    LIST_EACH(generation, g, &generations, link) {
        if (g->kind == GENERATION_CODE) describe_generation(append_object(living), g);
        CHILD_EACH(c, g) {
            if (vitals_cover(c)) describe_worker(append_object(workers), c);
        }
    }
    json_object *totals = put_child(root, "counters", json_object_new_object());
    for (counter which = 0; which < COUNTER_COUNT; which++)
        put_number(totals, counter_names[which], generation_total(which));
    describe_ledger(root);

    char *text =
        must_format("%s", json_object_to_json_string_ext(root, JSON_C_TO_STRING_SPACED |
                                                                   JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
    return text;
}
