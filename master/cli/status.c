/* Prints the status JSON as tables. */
#include "master/cli/status.h"

#include "master/cli/status_table.h"

enum { SHORT_DIGEST = 12 };

static cell cell_digest(json_object *value) {
    cell c = cell_text(value);
    c.text[SHORT_DIGEST] = 0;
    return c;
}

static const column listeners[] = {
    {"LISTENER", "url", cell_text, 0},
    {"PIPELINE", "pipeline", cell_text, 0},
    {0},
};
static const column generations[] = {
    {"GENERATION", "number", cell_text, 0},
    {"STATE", "state", cell_text, 0},
    {"WORKERS", "workers", cell_text, 0},
    {"CONNECTIONS", "connections", cell_text, 0},
    {0},
};
static const column modules[] = {
    {"MODULE", "name", cell_text, 0},
    {"GENERATION", "generation", cell_text, 0},
    {"SHA-256", "sha256", cell_digest, 0},
    {"PATH", "path", cell_text, 0},
    {0},
};
static const column workers[] = {
    {"WORKER", "pid", cell_pid, 0},
    {"ROLE", "role", cell_text, 0},
    {"GENERATION", "generation", cell_text, 0},
    {"STATE", "state", cell_text, 0},
    {"CONNECTIONS", "connections", cell_text, 0},
    {"TASKS", "tasks", cell_text, 0},
    {"QUEUED", "queued", cell_text, 0},
    {"MEMORY", "memory", cell_size, 0},
    {"RESTARTS", "restarts", cell_text, 0},
    {"LAST CRASH", "last_crash", cell_text, 0},
    {0},
};
static const column stalls[] = {
    {"STALLED", "pid", cell_pid, 0},
    {"MS", "lag_ms", cell_text, 0},
    {"IN", "running", cell_text, 0},
    {0},
};

static void print_all(FILE *out, json_object *rows, const column *columns) {
    status_print_table(out, rows, columns, SIZE_MAX, SIZE_MAX);
}

static void print_listeners(FILE *out, json_object *status) {
    json_object *rows = status_member(status, "listeners"), *admin = status_member(status, "admin");
    if (admin && status_length(rows)) {
        json_object *row = json_object_new_object();
        json_object_object_add(row, "url", json_object_get(admin));
        json_object_object_add(row, "pipeline", json_object_new_string("(admin)"));
        json_object_array_add(rows, row);
    }
    print_all(out, rows, listeners);
}

static void print_modules(FILE *out, json_object *living) {
    json_object *rows = json_object_new_array();
    for (size_t i = 0; i < status_length(living); i++) {
        json_object *g = json_object_array_get_idx(living, i), *own = status_member(g, "modules");
        for (size_t j = 0; j < status_length(own); j++) {
            json_object *row = json_object_array_get_idx(own, j);
            if (!json_object_is_type(row, json_type_object)) continue;
            json_object_object_add(row, "generation", json_object_get(status_member(g, "number")));
            json_object_array_add(rows, json_object_get(row));
        }
    }
    print_all(out, rows, modules);
    json_object_put(rows);
}

static void print_stalls(FILE *out, json_object *all) {
    json_object *rows = json_object_new_array();
    for (size_t i = 0; i < status_length(all); i++) {
        json_object *row = json_object_array_get_idx(all, i);
        ferry_str state = ferry_cstr(json_object_get_string(status_member(row, "state")));
        if (ferry_str_equal(state, FERRY_STR("stalled")))
            json_object_array_add(rows, json_object_get(row));
    }
    print_all(out, rows, stalls);
    json_object_put(rows);
}

static void print_numbers(FILE *out, const char *heading, json_object *numbers, bool with_zeros) {
    const column columns[] = {
        {heading, "name", cell_text, 0}, {"VALUE", "value", cell_text, 0}, {0}};
    if (!json_object_is_type(numbers, json_type_object)) return;
    json_object *rows = json_object_new_array();
    struct json_object_iter each;
    json_object_object_foreachC(numbers, each) {
        if (!with_zeros && !json_object_get_int64(each.val)) continue;
        json_object *row = json_object_new_object();
        json_object_object_add(row, "name", json_object_new_string(each.key));
        json_object_object_add(row, "value", json_object_get(each.val));
        json_object_array_add(rows, row);
    }
    print_all(out, rows, columns);
    json_object_put(rows);
}

json_object *status_parse(const char *json, problem *p) {
    json_object *status = json_tokener_parse(json);
    if (json_object_is_type(status, json_type_object)) return status;
    json_object_put(status);
    problem_set(p, "the server's status is not a JSON object");
    return NULL;
}

int status_print(FILE *out, const char *json, problem *p) {
    json_object *status = status_parse(json, p);
    if (!status) return FERRY_EFAILED;
    status_print_summary(out, status, SIZE_MAX);
    print_listeners(out, status);
    print_all(out, status_member(status, "generations"), generations);
    print_modules(out, status_member(status, "generations"));
    print_all(out, status_member(status, "workers"), workers);
    print_stalls(out, status_member(status, "workers"));
    print_numbers(out, "COUNTER", status_member(status, "counters"), false);
    print_numbers(out, "METRIC", status_member(status, "metrics"), true);
    json_object_put(status);
    return 0;
}
