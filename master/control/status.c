/* The server's state as JSON. */
#include "master/control/status.h"

#include "master/master.h"
#include "master/reload/reload.h"
#include "master/supervise/watchdog.h"
#include "shared/base/clock.h"

#include <json.h>
#include <stdlib.h>
#include <unistd.h>

static void put_number(json_object *o, const char *key, uint64_t value) {
    json_object_object_add(o, key, json_object_new_uint64(value));
}

static void put_text(json_object *o, const char *key, const char *text) {
    json_object_object_add(o, key, text ? json_object_new_string(text) : NULL);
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
    static const char *const states[] = {"",      "backoff",  "starting",
                                         "ready", "retiring", "stopping"};
    put_number(o, "pid", (uint64_t)c->pid);
    put_text(o, "role", launch_role_name(c->role));
    put_number(o, "generation", c->generation->number);
    put_text(o, "state", c->stalled ? "stalled" : states[c->state]);
    put_number(o, "connections", c->seat->connections);
    put_number(o, "tasks", c->seat->tasks);
    put_number(o, "memory", watchdog_memory(c));
    put_number(o, "restarts", c->restarts);
    put_text(o, "last_crash", c->last_crash);
}

static void describe_generation(json_object *root, const generation *g) {
    json_object *all = put_child(root, "listeners", json_object_new_array());
    for (size_t i = 0; g && i < g->config->listener_count; i++) {
        json_object *o = append_object(all);
        char *url = listener_url(g->listeners[i], &g->config->listeners[i]);
        put_text(o, "url", url);
        put_text(o, "pipeline", g->config->listeners[i].pipeline);
        free(url);
    }
    all = put_child(root, "modules", json_object_new_array());
    for (size_t i = 0; g && i < g->config->module_count; i++) {
        json_object *o = append_object(all);
        put_text(o, "name", g->config->modules[i].name);
        put_text(o, "path", g->config->modules[i].path);
    }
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
    describe_generation(root, generation_current);

    json_object *workers = put_child(root, "workers", json_object_new_array());
    LIST_EACH(generation, g, &generations, link) {
        CHILD_EACH(c, g) {
            if (c->state != CHILD_ABSENT && c->role != LAUNCH_TRIAL)
                describe_worker(append_object(workers), c);
        }
    }
    json_object *totals = put_child(root, "counters", json_object_new_object());
    for (counter which = 0; which < COUNTER_COUNT; which++)
        put_number(totals, counter_names[which], generation_total(which));

    char *text =
        must_format("%s", json_object_to_json_string_ext(root, JSON_C_TO_STRING_SPACED |
                                                                   JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
    return text;
}
