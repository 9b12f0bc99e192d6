/* Makes a module's text safe for reports. */
#pragma once

#include <ferry.h>
#include <stdio.h>

/* A copy, which the caller frees, with \xNN for each byte of a control character or of bad UTF-8.
 * Cleaning it again changes nothing. */
char *label_clean(ferry_str text);

/* Writes clean text with a backslash before each of `special`. */
void label_escape(FILE *out, const char *clean, const char *special);

/* Writes `before`, and then clean text in quotes, in the form that JSON and Prometheus share. */
void label_quote(FILE *out, const char *before, const char *clean);
