/* Percent-encoding, and what makes a path safe to route. */
#pragma once

#include <ferry.h>

/* The value of a hexadecimal digit, or -1. */
int url_hex_digit(char c);

/* Writes at most `text.len` bytes, and returns how many. In a `form`, "+" is a space. A "%" that
 * starts no escape stands for itself. */
size_t url_decode(char *out, ferry_str text, bool form);

/* Whether `encoded` decodes to `plain`. */
bool url_equal(ferry_str encoded, ferry_str plain, bool form);

/* False for a broken escape, an escaped NUL, and a segment that decodes to "." or "..". */
bool url_path_is_sound(ferry_str path);

/* Whether decoding these segments as one string keeps them apart as they are: none holds an escaped
 * slash, and only the last may be empty. */
bool url_segments_are_plain(ferry_str segments);
