/* Checks UTF-8 that may still be arriving. */
#pragma once

#include <ferry.h>

/* How many bytes at the front are whole, well-formed characters. */
size_t utf8_sound_length(ferry_str text);

static inline bool utf8_is_sound(ferry_str text) {
    return utf8_sound_length(text) == text.len;
}

/* Whether what follows those bytes is nothing, or could yet become a character. */
bool utf8_may_continue(ferry_str tail);
