/* Makes a module's text safe for reports. */
#include "master/admin/label.h"

#include "shared/base/must.h"
#include "shared/base/text.h"

enum { ESCAPE_BYTES = 4 };

char *label_clean(ferry_str text) {
    char *clean = must_alloc(text.len * ESCAPE_BYTES + 1), *end = clean;
    while (text.len) {
        size_t length = text_utf8_length(text);
        uint8_t first = (uint8_t)text.ptr[0];
        if (!length || first < 0x20 || first == 0x7f ||
            (first == 0xc2 && (uint8_t)text.ptr[1] < 0xa0)) {
            end += snprintf(end, ESCAPE_BYTES + 1, "\\x%02x", first);
            length = 1;
        } else {
            end = mempcpy(end, text.ptr, length);
        }
        text = text_after(text, length);
    }
    return must_resize(clean, (size_t)(end - clean) + 1);
}

void label_escape(FILE *out, const char *clean, const char *special) {
    while (*clean) {
        size_t plain = strcspn(clean, special);
        fwrite(clean, 1, plain, out);
        clean += plain;
        if (*clean) fprintf(out, "\\%c", *clean++);
    }
}

void label_quote(FILE *out, const char *before, const char *clean) {
    fputs(before, out);
    fputc('"', out);
    label_escape(out, clean, "\\\"");
    fputc('"', out);
}
