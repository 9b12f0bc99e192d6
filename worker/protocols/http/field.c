/* Character classes, and searching the field lines of a head. */
#include "worker/protocols/http/field.h"

uint8_t field_classes[256];

static void classes_add(const char *members, uint8_t classes) {
    for (; *members; members++) field_classes[(uint8_t)*members] |= classes;
}

__attribute__((constructor)) static void classes_prepare(void) {
    classes_add("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!$%&'*+-._~",
                CHAR_TOKEN | CHAR_HOST);
    classes_add("#^`|", CHAR_TOKEN);
    classes_add("(),:;=[]", CHAR_HOST);
    for (int c = '!'; c < 256; c++)
        if (!strchr("#%.?\x7f", c)) field_classes[c] |= CHAR_PATH;
}

ferry_str field_cut(ferry_str *rest, char separator) {
    ferry_str piece = *rest;
    const char *found = piece.len ? memchr(piece.ptr, separator, piece.len) : NULL;
    if (found) piece.len = (size_t)(found - piece.ptr);
    *rest = found ? text_after(*rest, piece.len + 1) : (ferry_str){0};
    return piece;
}

bool field_next(ferry_str *lines, ferry_str *name, ferry_str *value) {
    if (!lines->len) return false;
    ferry_str line = field_cut(lines, '\n');
    line.len--;
    *name = field_cut(&line, ':');
    *value = field_trim(line);
    return true;
}

ferry_str field_find(ferry_str *lines, ferry_str name) {
    for (ferry_str each, value; field_next(lines, &each, &value);)
        if (field_equal(each, name)) return value;
    return (ferry_str){0};
}

bool field_lists(ferry_str lines, ferry_str name, ferry_str item,
                 bool (*equal)(ferry_str, ferry_str)) {
    for (ferry_str list; (list = field_find(&lines, name)).ptr;)
        while (list.ptr)
            if (equal(field_trim(field_cut(&list, ',')), item)) return true;
    return false;
}
