/* Makes a module's text safe for reports. */
#include "master/admin/label.h"

#include "shared/base/must.h"
#include "shared/log/line.h"

#include <string.h>

char *label_clean(ferry_str text) {
    char *clean = must_alloc(text.len * LINE_LONGEST_ESCAPE + 1), *end = clean;
    while (text.len) end += line_escape(end, &text);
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
