/* Writes the JSON that clients get. */
#include "chat.h"

int event_open(event *e, const char *type) {
    *e = (event){0};
    e->file = open_memstream(&e->bytes, &e->length);
    if (!e->file) return FERRY_ENOMEM;
    fprintf(e->file, "{\"type\":\"%s\"", type);
    return 0;
}

void event_put_text(event *e, const char *key, ferry_str text) {
    fprintf(e->file, ",\"%s\":\"", key);
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c < ' ' || c == '"' || c == '\\')
            fprintf(e->file, "\\u%04x", c);
        else
            fputc(c, e->file);
    }
    fputc('"', e->file);
}

int event_close(event *e) {
    fputc('}', e->file);
    bool failed = ferror(e->file);
    return fclose(e->file) || failed ? FERRY_ENOMEM : 0;
}
