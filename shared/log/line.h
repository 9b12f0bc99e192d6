/* The shape of a log line. */
#pragma once

#include <ferry.h>
#include <limits.h>

typedef enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON } log_format;

/* A pipe takes this much whole or not at all, however many processes write to it. */
enum { LINE_BYTES = PIPE_BUF };

enum { LINE_LONGEST_ESCAPE = 6 };

/* Takes one character off the text and writes it, or \xNN for one byte of a control character or
 * of bad UTF-8. Returns the length. `out` has room for the longest escape and a terminator. */
int line_escape(char *out, ferry_str *text);

/* Writes what comes before a line's text, which starts with the time, and returns its length. */
size_t line_begin(char line[LINE_BYTES], log_format format, const char *role, ferry_level level);

/* Adds the text, cut to fit, and returns the line's length with the newline. */
size_t line_finish(char line[LINE_BYTES], size_t used, log_format format, ferry_str text);
