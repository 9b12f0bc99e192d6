/* Draws one frame of `top`: the summary, the graphs, the workers and the handlers. */
#include "master/cli/top_view.h"

#include "master/cli/status_table.h"
#include "shared/base/must.h"
#include "shared/memory/meter.h"

#include <math.h>
#include <sys/param.h>

enum { PEAK_WIDTH = 11, LEAST_GRAPH_WITH_PEAK = 20, LEVELS = 8 };
enum { TABLE_LINES = 2, LEAST_HEIGHT_FOR_GRAPHS = 16 };

/* With three digits at most, in the first of the units, each a thousand of the last, that allows.
 */
static cell format_scaled(double value, const char *const *units) {
    for (; value >= 999.5 && units[1]; units++) value /= 1000;
    cell c;
    snprintf(c.text, sizeof c.text, "%.*f%s", value < 9.95 && fabs(value - round(value)) >= 0.05,
             value, *units);
    return c;
}

static cell format_amount(double value) {
    return format_scaled(value, (const char *const[]){"", "k", "M", "G", "T", NULL});
}

static cell format_seconds(double value) {
    if (value == 0) return (cell){"0"};
    return format_scaled(value * 1e9, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

static cell cell_amount(json_object *value) {
    return value ? format_amount(json_object_get_double(value)) : cell_text(NULL);
}

static cell cell_seconds(json_object *value) {
    return value ? format_seconds(json_object_get_double(value)) : cell_text(NULL);
}

static cell cell_bound(json_object *value) {
    if (!value) return cell_text(NULL);
    double bound = json_object_get_double(value),
           last = (double)meter_bound(METER_BUCKETS - 2) / 1e9;
    cell c;
    snprintf(c.text, sizeof c.text, "%c%.32s", bound > last ? '>' : '<',
             format_seconds(fmin(bound, last)).text);
    return c;
}

static cell cell_share(json_object *value) {
    cell c = {"-"};
    if (value) snprintf(c.text, sizeof c.text, "%.0f%%", json_object_get_double(value) * 100);
    return c;
}

static const column workers[] = {
    {"WORKER", "pid", cell_pid, 0},
    {"ROLE", "role", cell_text, 0},
    {"GEN", "generation", cell_text, 5},
    {"STATE", "state", cell_text, 0},
    {"CONNS", "connections", cell_text, 2},
    {"TASKS", "tasks", cell_text, 8},
    {"QUEUED", "queued", cell_text, 3},
    {"BUSY", "busy", cell_share, 1},
    {"LAG", "lag", cell_seconds, 0},
    {"MEMORY", "memory", cell_size, 4},
    {"RESTARTS", "restarts", cell_text, 7},
    {"RUNNING", "running", cell_text, 6},
    {0},
};

static const column handlers[] = {
    {"HANDLER", "name", cell_text, 0},
    {"KIND", "kind", cell_text, 3},
    {"MODULE", "module", cell_text, 7},
    {"CALLS/S", "rate", cell_amount, 0},
    {"FAILS/S", "failure_rate", cell_amount, 2},
    {"MEAN", "mean", cell_seconds, 1},
    {"P50", "p50", cell_bound, 6},
    {"P99", "p99", cell_bound, 0},
    {"LOAD", "load", cell_share, 4},
    {"CALLS", "calls", cell_amount, 5},
    {0},
};

static const struct {
    const char *name;
    cell (*format)(double value);
} trends[TREND_COUNT] = {
    [TREND_CALLS] = {"calls/s", format_amount},
    [TREND_FAILURES] = {"failures/s", format_amount},
    [TREND_WRITES] = {"writes/s", format_amount},
    [TREND_TASKS] = {"tasks/s", format_amount},
    [TREND_QUEUED] = {"queued", format_amount},
    [TREND_CONNECTIONS] = {"connections", format_amount},
    [TREND_LAG] = {"loop lag", format_seconds},
};

/* The newest point is on the right. Only 0 is drawn at the lowest level. */
static void print_graph(FILE *out, const view *v, const history *h, trend which) {
    static const char *const marks[2][LEVELS] = {{"_", ".", ":", "-", "=", "+", "*", "#"},
                                                 {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    char front[64];
    snprintf(front, sizeof front, "%-11s %6.6s  ", trends[which].name,
             trends[which].format(h->points[0][which]).text);
    size_t room = v->width - status_print_cut(out, front, v->width);
    bool with_peak = room >= LEAST_GRAPH_WITH_PEAK + PEAK_WIDTH;
    room = MIN(room - (with_peak ? PEAK_WIDTH : 0), HISTORY_POINTS);
    size_t count = MIN(room, h->point_count);
    double peak = 0;
    for (size_t i = 0; i < count; i++) peak = fmax(peak, h->points[i][which]);
    if (with_peak) fprintf(out, "max %-6.6s ", trends[which].format(peak).text);
    while (count--) {
        double level = ceil(h->points[count][which] / peak * (LEVELS - 1));
        fputs(marks[v->unicode][level > 0 && level < LEVELS ? (size_t)level : 0], out);
    }
    fputc('\n', out);
}

static size_t less(size_t amount, size_t taken) {
    return amount > taken ? amount - taken : 0;
}

/* Returns the lines that it took, which are `most` at the most. */
static size_t print_rows(FILE *out, const view *v, json_object *rows, const column *columns,
                         size_t most) {
    size_t count = status_length(rows), room = less(most, TABLE_LINES);
    size_t shown = count <= room ? count : less(room, 1);
    if (!shown) return 0;
    status_print_table(out, rows, columns, v->width, shown);
    if (shown == count) return TABLE_LINES + shown;
    char more[64];
    snprintf(more, sizeof more, "and %zu more", count - shown);
    status_print_cut(out, more, v->width);
    fputc('\n', out);
    return most;
}

void view_print(FILE *out, const view *v, const history *h) {
    status_print_summary(out, h->statuses[0], v->width);
    size_t left = less(v->height, 1);
    if (v->height >= LEAST_HEIGHT_FOR_GRAPHS) {
        fputc('\n', out);
        for (trend which = 0; which < TREND_COUNT; which++) print_graph(out, v, h, which);
        left -= 1 + TREND_COUNT;
    }
    json_object *rows = history_handlers(h, v->order);
    size_t for_handlers = MIN(status_length(rows) + TABLE_LINES, left / 2);
    left -= print_rows(out, v, status_member(h->statuses[0], "workers"), workers,
                       left - (status_length(rows) ? for_handlers : 0));
    print_rows(out, v, rows, handlers, left);
    json_object_put(rows);
}
