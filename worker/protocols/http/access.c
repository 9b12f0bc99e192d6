/* The access log: one line of the server's log for each response. */
#include "worker/protocols/http/access.h"

#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/protocols/http/field.h"

#include <inttypes.h>
#include <stdio.h>

enum { TARGET_BYTES = 1536, WORD_BYTES = 320, ESCAPE_BYTES = 4 };

/* Cuts the text to fit, and escapes what could pass for the end of a field. */
static const char *access_quote(char *out, size_t size, ferry_str text) {
    size_t used = 0;
    for (size_t i = 0; i < text.len && used + ESCAPE_BYTES < size; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", c);
        else
            out[used++] = (char)c;
    }
    out[used] = 0;
    return used ? out : "-";
}

static const char *access_quote_field(char *out, const exchange *x, ferry_str name) {
    ferry_str lines = x->head.fields;
    return access_quote(out, WORD_BYTES, field_find(&lines, name));
}

void access_log(const exchange *x) {
    char method[WORD_BYTES], target[TARGET_BYTES], referer[WORD_BYTES], agent[WORD_BYTES];
    log_info("access %s \"%s %s HTTP/1.%d\" %u %" PRIu64 " %" PRIu64 "ms \"%s\" \"%s\"",
             ferry_peer_address(x->ctx), access_quote(method, sizeof method, x->head.method),
             access_quote(target, sizeof target, x->head.target), !x->head.old, x->status, x->sent,
             turn_time - x->began, access_quote_field(referer, x, FERRY_STR("Referer")),
             access_quote_field(agent, x, FERRY_STR("User-Agent")));
}
