/* Lays out rows of JSON as tables that fit a width. */
#include "master/cli/status_table.h"

#include "master/cli/json.h"
#include "shared/base/must.h"
#include "shared/base/text.h"

#include <inttypes.h>
#include <sys/param.h>
#include <wchar.h>

enum { COLUMNS_MOST = 16, GAP = 2, COMFORTABLE_WIDTH = 24 };

json_object *status_member(json_object *parent, const char *key) {
    json_object *value = NULL;
    return json_object_object_get_ex(parent, key, &value) ? value : NULL;
}

size_t status_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

cell cell_text(json_object *value) {
    cell c = {""};
    FILE *out = fmemopen(c.text, sizeof c.text - 1, "w");
    MUST(out);
    json_print_text(out, ferry_cstr(value ? json_object_get_string(value) : "-"));
    fclose(out);
    return c;
}

cell cell_pid(json_object *value) {
    return cell_text(json_object_get_int64(value) ? value : NULL);
}

cell cell_size(json_object *value) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = json_object_get_double(value) / 1024;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++) amount /= 1024;
    cell c = {"-"};
    if (amount > 0) snprintf(c.text, sizeof c.text, "%.1f%s", amount, units[unit]);
    return c;
}

static cell cell_uptime(json_object *value) {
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

/* How many of the text's bytes fit in `*width` columns; that becomes the columns that they take. */
static size_t text_fit(const char *text, size_t *width) {
    size_t used = 0;
    ferry_str rest = text_from(text);
    for (size_t length; (length = text_utf8_length(rest)); rest = text_after(rest, length)) {
        wchar_t character;
        bool known = mbrtowc(&character, rest.ptr, length, &(mbstate_t){0}) == length;
        size_t columns = known && wcwidth(character) >= 0 ? (size_t)wcwidth(character) : 1;
        if (columns > *width - used) break;
        used += columns;
    }
    *width = used;
    return (size_t)(rest.ptr - text);
}

static size_t text_width(const char *text) {
    size_t width = SIZE_MAX;
    text_fit(text, &width);
    return width;
}

size_t status_print_cut(FILE *out, const char *text, size_t width) {
    bool cut = width && text_width(text) > width;
    width -= cut;
    fwrite(text, 1, text_fit(text, &width), out);
    if (cut) fputc('~', out);
    return width + cut;
}

void status_print_summary(FILE *out, json_object *status, size_t width) {
    static const column parts[] = {
        {"ferry", "version", cell_text, 0},  {"pid", "pid", cell_text, 0},
        {"state", "state", cell_text, 0},    {"generation", "generation", cell_text, 0},
        {"up", "uptime_ms", cell_uptime, 0},
    };
    char line[2 * sizeof(cell)] = "";
    /* From the last, since the version and the pid matter least where room is short. */
    for (size_t i = COUNT_OF(parts); i--;) {
        json_object *value = status_member(status, parts[i].key);
        char longer[sizeof line];
        int length = snprintf(longer, sizeof longer, "%s %s%s%s", parts[i].heading,
                              parts[i].format(value).text, *line ? ", " : "", line);
        if ((size_t)length > width) break;
        if (value) memcpy(line, longer, sizeof line);
    }
    fprintf(out, "%s\n", line);
}

/* Row 0 holds the headings. */
static cell cell_at(json_object *rows, size_t row, const column *c) {
    cell heading;
    if (row) return c->format(status_member(json_object_array_get_idx(rows, row - 1), c->key));
    snprintf(heading.text, sizeof heading.text, "%s", c->heading);
    return heading;
}

/* Narrows long columns a little, then leaves spare ones out, and then narrows the rest. */
static void widths_fit(size_t *widths, const column *columns, size_t width) {
    for (;;) {
        size_t total = 0, widest = 0, sparest = 0;
        for (size_t i = 0; columns[i].key; i++) {
            if (!widths[i]) continue;
            total += widths[i] + (total ? GAP : 0);
            if (widths[i] > widths[widest]) widest = i;
            if (!widths[sparest] || columns[i].spare > columns[sparest].spare) sparest = i;
        }
        if (total <= width) return;
        if (widths[widest] <= COMFORTABLE_WIDTH && columns[sparest].spare)
            widths[sparest] = 0;
        else
            widths[widest]--;
    }
}

void status_print_table(FILE *out, json_object *rows, const column *columns, size_t width,
                        size_t most) {
    size_t count = MIN(status_length(rows), most), widths[COLUMNS_MOST] = {0};
    if (!count) return;
    for (size_t i = 0; columns[i].key; i++)
        for (size_t row = 0; row <= count; row++)
            widths[i] = MAX(widths[i], text_width(cell_at(rows, row, &columns[i]).text));
    widths_fit(widths, columns, width);
    fputc('\n', out);
    for (size_t row = 0; row <= count; row++) {
        size_t padding = 0;
        for (size_t i = 0; columns[i].key; i++) {
            if (!widths[i]) continue;
            fprintf(out, "%*s", (int)padding, "");
            padding = widths[i] + GAP -
                      status_print_cut(out, cell_at(rows, row, &columns[i]).text, widths[i]);
        }
        fputc('\n', out);
    }
}
