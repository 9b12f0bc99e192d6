/* Lays out rows of JSON as tables, for `status` and `top`. Whatever the JSON holds, nothing that a
 * terminal would obey is printed. */
#pragma once

#include <json-c/json.h>
#include <stdint.h>
#include <stdio.h>

typedef struct cell {
    char text[512];
} cell;

/* A table's columns end with one that has no key. */
typedef struct column {
    const char *heading, *key;
    cell (*format)(json_object *value); /* the value is NULL if it is missing */
    unsigned spare; /* where room is short, the highest go first, and those with 0 are cut */
} column;

/* These take any value, or NULL, and give NULL or 0 for what is not there. */
json_object *status_member(json_object *parent, const char *key);
size_t status_length(json_object *array);

cell cell_text(json_object *value);
cell cell_pid(json_object *value);
cell cell_size(json_object *value);

/* Prints the first line of a status, in at most `width` columns. */
void status_print_summary(FILE *out, json_object *status, size_t width);

/* Prints an empty line, the headings and the first `most` rows; or nothing if there are none. */
void status_print_table(FILE *out, json_object *rows, const column *columns, size_t width,
                        size_t most);

/* Prints clean text, cut to `width` columns. Returns how many it took. */
size_t status_print_cut(FILE *out, const char *text, size_t width);
