/* Between the JSON that people read and type, and msgpack. */
#pragma once

#include "shared/base/problem.h"

#include <stdio.h>

/* Appends the one JSON value that `text` holds. The problem says how to correct it. */
int json_pack(ferry_out *out, const char *text, problem *p);

/* Prints the next value as one line's worth of valid JSON. The caller bounds its depth.
 * docs/commands.md shows the forms of the values that JSON lacks. */
void json_print(FILE *out, ferry_in *in);

/* Prints text without quotes, and with nothing in it that a terminal would obey. */
void json_print_text(FILE *out, ferry_str text);
