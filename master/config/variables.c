/* Expands environment variables in a value. */
#include "master/config/variables.h"

#include "shared/base/buffer.h"
#include "shared/base/text.h"

#include <stdlib.h>

enum { EXPANDED_MOST = 1 << 20 };

static const char name_characters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

/* `inside` is what stands between the braces. */
static int variable_read(ferry_str inside, ferry_str *value, place at, problem *p) {
    size_t length = strspn(inside.ptr, name_characters);
    ferry_str rest = text_after(inside, length);
    bool has_default = strncmp(rest.ptr, ":-", 2) == 0;
    if (!length || (rest.len && !has_default))
        return place_fail(at, p,
                          "cannot read ${%.*s}; write ${NAME} or ${NAME:-default}, or $$ "
                          "for a dollar sign",
                          TEXT_ARGS(inside));
    if (memmem(rest.ptr, rest.len, "${", 2))
        return place_fail(at, p, "a variable's default cannot hold another variable");

    char *name = must_copy(inside.ptr, length);
    const char *found = getenv(name);
    *value = has_default && (!found || !found[0]) ? text_after(rest, 2) : ferry_cstr(found);
    if (!found && !has_default)
        place_fail(at, p, "the environment variable %s is not set; set it, or write ${%s:-default}",
                   name, name);
    free(name);
    return found || has_default ? 0 : FERRY_EFAILED;
}

static int expand_into(buffer *out, const char *text, place at, problem *p) {
    while (*text) {
        ferry_str piece = {text, 1};
        if (text[0] == '$' && text[1] == '{') {
            const char *end = strchr(text, '}');
            if (!end) return place_fail(at, p, "\"${\" has no \"}\"; write $$ for a dollar sign");
            if (variable_read((ferry_str){text + 2, (size_t)(end - text - 2)}, &piece, at, p))
                return FERRY_EFAILED;
            text = end + 1;
        } else {
            text += text[0] == '$' && text[1] == '$' ? 2 : 1;
        }
        if (buffer_append(out, piece.ptr, piece.len) || buffer_length(out) > EXPANDED_MOST)
            return place_fail(at, p, "the value is larger than 1MiB");
    }
    return 0;
}

char *variables_expand(const char *text, place at, problem *p) {
    buffer out = {0};
    int failed = expand_into(&out, text, at, p);
    char *expanded = failed ? NULL : must_copy(buffer_bytes(&out).ptr, buffer_length(&out));
    buffer_free(&out);
    return expanded;
}
