/* Percent-encoding, and what makes a path safe to route. */
#include "worker/protocols/http/url.h"

#include "worker/protocols/http/field.h"

int url_hex_digit(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    c = field_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* The byte of the escape that starts the text, or -1. */
static int escape_value(ferry_str text) {
    if (text.len < 3 || text.ptr[0] != '%') return -1;
    int high = url_hex_digit(text.ptr[1]), low = url_hex_digit(text.ptr[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static char url_take(ferry_str *text, bool form) {
    char first = *text->ptr;
    int escaped = escape_value(*text);
    *text = text_after(*text, escaped < 0 ? 1 : 3);
    return (char)(escaped >= 0 ? escaped : form && first == '+' ? ' ' : first);
}

size_t url_decode(char *out, ferry_str text, bool form) {
    size_t length = 0;
    while (text.len) out[length++] = url_take(&text, form);
    return length;
}

bool url_equal(ferry_str encoded, ferry_str plain, bool form) {
    for (size_t i = 0; i < plain.len; i++)
        if (!encoded.len || url_take(&encoded, form) != plain.ptr[i]) return false;
    return !encoded.len;
}

bool url_path_is_sound(ferry_str path) {
    for (size_t i = 0; i < path.len; i++)
        if (path.ptr[i] == '%' && escape_value(text_after(path, i)) <= 0) return false;
    while (path.ptr) {
        ferry_str segment = field_cut(&path, '/');
        if (url_equal(segment, FERRY_STR("."), false) || url_equal(segment, FERRY_STR(".."), false))
            return false;
    }
    return true;
}

bool url_segments_are_plain(ferry_str segments) {
    for (size_t i = 0; i < segments.len; i++) {
        if (segments.ptr[i] == '/' && (i == 0 || segments.ptr[i - 1] == '/')) return false;
        if (escape_value(text_after(segments, i)) == '/') return false;
    }
    return true;
}
