/* Comparing borrowed strings, exactly and nearly. */
#include "shared/base/text.h"

#include <ctype.h>
#include <sys/param.h>

ferry_str ferry_cstr(const char *text) {
    return text_from(text ? text : "");
}

bool ferry_str_equal(ferry_str a, ferry_str b) {
    return text_equal(a, b);
}

size_t text_utf8_length(ferry_str text) {
    const uint8_t *at = (const uint8_t *)text.ptr;
    if (!text.len) return 0;
    if (at[0] < 0x80) return 1;
    size_t length = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    if (!length || length > text.len) return 0;
    uint8_t low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high) return 0;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    return length;
}

enum { LONGEST_WORD = 64 };

/* The fewest insertions, deletions and replacements between two words, whatever their case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t width = strnlen(b, LONGEST_WORD), row[LONGEST_WORD + 1];
    for (size_t j = 0; j <= width; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)*a) != tolower((uint8_t)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

void suggestion_offer(suggestion *s, const char *candidate) {
    size_t distance = edit_distance(s->word, candidate);
    if (distance > MAX(2, strlen(s->word) / 3) || (s->best && distance >= s->distance)) return;
    s->best = candidate;
    s->distance = distance;
}
