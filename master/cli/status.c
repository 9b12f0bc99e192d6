/* Prints the status JSON as tables. */
#include "master/cli/status.h"

#include "master/cli/json.h"
#include "shared/base/must.h"
#include "shared/base/text.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <sys/param.h>

enum { COLUMNS_MOST = 12 };

typedef struct cell {
    char text[512];
} cell;

typedef struct column {
    const char *heading, *key;
    cell (*format)(json_object *value); /* the value is NULL if it is missing */
} column;

static json_object *member(json_object *parent, const char *key) {
    json_object *value = NULL;
    return json_object_object_get_ex(parent, key, &value) ? value : NULL;
}

static cell format_text(json_object *value) {
    cell c;
    snprintf(c.text, sizeof c.text, "%s", value ? json_object_get_string(value) : "-");
    return c;
}

static cell format_pid(json_object *value) {
    return format_text(json_object_get_int64(value) ? value : NULL);
}

static cell format_size(json_object *value) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = json_object_get_double(value) / 1024;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++) amount /= 1024;
    cell c = {"-"};
    if (amount > 0) snprintf(c.text, sizeof c.text, "%.1f%s", amount, units[unit]);
    return c;
}

static cell format_uptime(json_object *value) {
    static const struct {
        uint64_t seconds;
        char name;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    uint64_t seconds = json_object_get_uint64(value) / 1000;
    cell c;
    snprintf(c.text, sizeof c.text, "%" PRIu64 "s", seconds);
    for (size_t i = COUNT_OF(units) - 1; i > 0 && seconds >= units[i - 1].seconds; i--)
        snprintf(c.text, sizeof c.text, "%" PRIu64 "%c %" PRIu64 "%c",
                 seconds / units[i - 1].seconds, units[i - 1].name,
                 seconds % units[i - 1].seconds / units[i].seconds, units[i].name);
    return c;
}

static const column summary[] = {
    {"ferry", "version", format_text},  {"pid", "pid", format_text},
    {"state", "state", format_text},    {"generation", "generation", format_text},
    {"up", "uptime_ms", format_uptime}, {0},
};
static const column listeners[] = {
    {"LISTENER", "url", format_text},
    {"PIPELINE", "pipeline", format_text},
    {0},
};
static const column modules[] = {
    {"MODULE", "name", format_text},
    {"PATH", "path", format_text},
    {0},
};
static const column workers[] = {
    {"WORKER", "pid", format_pid},
    {"ROLE", "role", format_text},
    {"GENERATION", "generation", format_text},
    {"STATE", "state", format_text},
    {"CONNECTIONS", "connections", format_text},
    {"TASKS", "tasks", format_text},
    {"MEMORY", "memory", format_size},
    {"RESTARTS", "restarts", format_text},
    {"LAST CRASH", "last_crash", format_text},
    {0},
};

static void print_summary(FILE *out, json_object *status) {
    const char *separator = "";
    for (const column *c = summary; c->key; c++) {
        if (!member(status, c->key)) continue;
        fprintf(out, "%s%s ", separator, c->heading);
        json_print_text(out, ferry_cstr(c->format(member(status, c->key)).text));
        separator = ", ";
    }
    fputc('\n', out);
}

/* A width of 0 ends the line. */
static void print_cell(FILE *out, const char *text, size_t width) {
    json_print_text(out, text_from(text));
    if (width)
        fprintf(out, "%*s", (int)(width - strlen(text)) + 2, "");
    else
        fputc('\n', out);
}

static cell cell_at(json_object *rows, size_t row, const column *c) {
    return c->format(member(json_object_array_get_idx(rows, row), c->key));
}

static void print_table(FILE *out, json_object *rows, const column *columns) {
    size_t count = json_object_is_type(rows, json_type_array) ? json_object_array_length(rows) : 0;
    if (!count) return;
    size_t widths[COLUMNS_MOST] = {0};
    for (size_t i = 0; columns[i + 1].key; i++) {
        widths[i] = strlen(columns[i].heading);
        for (size_t row = 0; row < count; row++)
            widths[i] = MAX(widths[i], strlen(cell_at(rows, row, &columns[i]).text));
    }
    fputc('\n', out);
    for (size_t i = 0; columns[i].key; i++) print_cell(out, columns[i].heading, widths[i]);
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; columns[i].key; i++)
            print_cell(out, cell_at(rows, row, &columns[i]).text, widths[i]);
}

static void print_counters(FILE *out, json_object *counters) {
    static const column columns[] = {
        {"COUNTER", "name", format_text}, {"VALUE", "value", format_text}, {0}};
    if (!json_object_is_type(counters, json_type_object)) return;
    json_object *rows = json_object_new_array();
    struct json_object_iter counter;
    json_object_object_foreachC(counters, counter) {
        json_object *row = json_object_new_object();
        json_object_object_add(row, "name", json_object_new_string(counter.key));
        json_object_object_add(row, "value", json_object_get(counter.val));
        json_object_array_add(rows, row);
    }
    print_table(out, rows, columns);
    json_object_put(rows);
}

int status_print(FILE *out, const char *json, problem *p) {
    json_object *status = json_tokener_parse(json);
    bool readable = json_object_is_type(status, json_type_object);
    if (readable) {
        print_summary(out, status);
        print_table(out, member(status, "listeners"), listeners);
        print_table(out, member(status, "modules"), modules);
        print_table(out, member(status, "workers"), workers);
        print_counters(out, member(status, "counters"));
    }
    json_object_put(status);
    return readable ? 0 : problem_set(p, "the server's status is not a JSON object");
}
