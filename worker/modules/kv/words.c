/* Reads a request's text: the words of an inline line, and numbers. */
#include "resp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct scanner {
    const char *at, *end;
    char *out;
} scanner;

static bool scanner_at_gap(const scanner *s) {
    return s->at == s->end || isspace((unsigned char)*s->at);
}

/* What follows a backslash inside double quotes. */
static char escape_read(scanner *s) {
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    char letter = *s->at++;
    if (letter == 'x' && s->end - s->at >= 2 && isxdigit((unsigned char)s->at[0]) &&
        isxdigit((unsigned char)s->at[1])) {
        char digits[] = {s->at[0], s->at[1], 0};
        s->at += 2;
        return (char)strtol(digits, NULL, 16);
    }
    const char *known = memchr(letters, letter, sizeof letters - 1);
    return known ? meanings[known - letters] : letter;
}

/* Returns whether the quote is closed, and ends its word. */
static bool quoted_read(scanner *s, char quote) {
    while (s->at < s->end) {
        char c = *s->at++;
        if (c == quote) return scanner_at_gap(s);
        if (c == '\\' && s->at < s->end && (quote == '"' || *s->at == quote)) c = escape_read(s);
        *s->out++ = c;
    }
    return false;
}

static bool word_read(scanner *s) {
    while (!scanner_at_gap(s)) {
        char c = *s->at++;
        if (c == '"' || c == '\'') return quoted_read(s, c);
        *s->out++ = c;
    }
    return true;
}

ptrdiff_t resp_split(ferry_str line, char *room, ferry_str *words, size_t most) {
    scanner s = {line.ptr, line.ptr + line.len, room};
    for (size_t count = 0;; count++) {
        while (s.at < s.end && scanner_at_gap(&s)) s.at++;
        if (s.at == s.end) return (ptrdiff_t)count;
        if (count == most) return FERRY_ETOOBIG;
        const char *start = s.out;
        if (!word_read(&s)) return FERRY_EPROTOCOL;
        words[count] = (ferry_str){start, (size_t)(s.out - start)};
    }
}

bool resp_parse_integer(ferry_str text, int64_t *number) {
    bool negative = text.len && text.ptr[0] == '-';
    if (text.len == negative || (text.ptr[negative] == '0' && text.len > 1)) return false;
    *number = 0;
    for (size_t i = negative; i < text.len; i++) {
        int digit = text.ptr[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? -digit : digit, number))
            return false;
    }
    return true;
}
