/* The access log: one line of the server's log for each response. */
#include "worker/protocols/http/access.h"

#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/protocols/http/field.h"

#include <stdio.h>

enum { TARGET_BYTES = 1536, WORD_BYTES = 320, ESCAPE_BYTES = 4, REST_BYTES = 256 };

/* Cuts the text to `size`, and escapes what could pass for the end of a field. */
static char *access_quote(char *at, size_t size, ferry_str text) {
    const char *last = at + size - ESCAPE_BYTES;
    if (!text.len) *at++ = '-';
    for (size_t i = 0; i < text.len && at < last; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        if (UNLIKELY(c < ' ' || c > '~' || c == '"' || c == '\\'))
            at += snprintf(at, ESCAPE_BYTES + 1, "\\x%02x", c);
        else
            *at++ = (char)c;
    }
    return at;
}

static char *access_quote_field(char *at, const exchange *x, ferry_str name) {
    ferry_str lines = x->head.fields;
    at = access_quote(text_put(at, FERRY_STR(" \"")), WORD_BYTES, field_find(&lines, name));
    return text_put(at, FERRY_STR("\""));
}

static char *access_number(char *at, uint64_t number) {
    return text_put_number(text_put(at, FERRY_STR(" ")), number, 10);
}

void access_log(const exchange *x) {
    char line[TARGET_BYTES + 3 * WORD_BYTES + REST_BYTES];
    char *at = stpcpy(text_put(line, FERRY_STR("access ")), ferry_peer_address(x->ctx));
    at = access_quote(text_put(at, FERRY_STR(" \"")), WORD_BYTES, x->head.method);
    at = access_quote(text_put(at, FERRY_STR(" ")), TARGET_BYTES, x->head.target);
    at = text_put(at, x->head.old ? FERRY_STR(" HTTP/1.0\"") : FERRY_STR(" HTTP/1.1\""));
    at = access_number(access_number(at, x->status), x->sent);
    at = text_put(access_number(at, turn_time - x->began), FERRY_STR("ms"));
    at = access_quote_field(at, x, FERRY_STR("Referer"));
    at = access_quote_field(at, x, FERRY_STR("User-Agent"));
    log_gather((ferry_str){line, (size_t)(at - line)});
}
