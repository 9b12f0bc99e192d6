/* What a module may ask of a request. Each answer is found in the head when it is asked for. */
#include "worker/protocols/http/blocking.h"
#include "worker/protocols/http/field.h"
#include "worker/protocols/http/url.h"

#define ABSENT ((ferry_str){0})

/* A value that has been decoded. An upload's handler may ask for it with every piece. */
typedef struct decoding {
    struct decoding *next;
    size_t length;
    char bytes[];
} decoding;

static ferry_str request_decode(exchange *x, ferry_str text, bool form) {
    if (!text.len) return text;
    if (!memchr(text.ptr, '%', text.len) && !(form && memchr(text.ptr, '+', text.len))) return text;
    decoding *d = x->decodings;
    while (d && !url_equal(text, (ferry_str){d->bytes, d->length}, form)) d = d->next;
    if (d) return (ferry_str){d->bytes, d->length};
    if (!(d = exchange_alloc(x, sizeof *d + text.len))) {
        x->fault = "out of memory";
        return ABSENT;
    }
    d->next = x->decodings;
    d->length = url_decode(d->bytes, text, form);
    x->decodings = d;
    return (ferry_str){d->bytes, d->length};
}

ferry_str ferry_http_method(const ferry_call *call) {
    const exchange *x = exchange_of(call);
    return x ? x->head.method : ABSENT;
}

ferry_str ferry_http_target(const ferry_call *call) {
    const exchange *x = exchange_of(call);
    return x ? x->head.target : ABSENT;
}

ferry_str ferry_http_path(const ferry_call *call) {
    exchange *x = exchange_of(call);
    return x ? request_decode(x, x->head.path, false) : ABSENT;
}

ferry_str ferry_http_param(const ferry_call *call, const char *name) {
    exchange *x = exchange_of(call);
    if (!x || !x->called) return ABSENT;
    ferry_str value = pattern_parameter(&x->called->pattern, x->head.path, ferry_cstr(name));
    return request_decode(x, value, false);
}

static ferry_str request_form_value(exchange *x, ferry_str pairs, const char *name) {
    while (pairs.len) {
        ferry_str value = field_cut(&pairs, '&');
        if (url_equal(field_cut(&value, '='), ferry_cstr(name), true))
            return value.ptr ? request_decode(x, value, true) : FERRY_STR("");
    }
    return ABSENT;
}

ferry_str ferry_http_query(const ferry_call *call, const char *name) {
    exchange *x = exchange_of(call);
    return x ? request_form_value(x, x->head.query, name) : ABSENT;
}

ferry_str ferry_http_form(const ferry_call *call, const char *name) {
    exchange *x = exchange_of(call);
    return x ? request_form_value(x, x->body, name) : ABSENT;
}

ferry_str ferry_http_header(const ferry_call *call, const char *name) {
    const exchange *x = exchange_of(call);
    if (!x) return ABSENT;
    if (field_equal(ferry_cstr(name), FERRY_STR("Host"))) return x->head.host;
    ferry_str lines = x->head.fields;
    return field_find(&lines, ferry_cstr(name));
}

bool ferry_http_next_header(const ferry_call *call, size_t *cursor, ferry_str *name,
                            ferry_str *value) {
    const exchange *x = exchange_of(call);
    if (!x || *cursor >= x->head.fields.len) return false;
    if (*cursor && x->head.fields.ptr[*cursor - 1] != '\n') return false;
    ferry_str lines = text_after(x->head.fields, *cursor);
    field_next(&lines, name, value);
    *cursor = x->head.fields.len - lines.len;
    return true;
}

ferry_str ferry_http_cookie(const ferry_call *call, const char *name) {
    const exchange *x = exchange_of(call);
    ferry_str lines = x ? x->head.fields : ABSENT;
    for (ferry_str pairs; (pairs = field_find(&lines, FERRY_STR("Cookie"))).ptr;) {
        while (pairs.len) {
            ferry_str value = field_trim(field_cut(&pairs, ';'));
            if (text_equal(field_cut(&value, '='), ferry_cstr(name)) && value.ptr) return value;
        }
    }
    return ABSENT;
}

ferry_str ferry_http_body(const ferry_call *call) {
    const exchange *x = exchange_of(call);
    return x && x->body.len ? x->body : FERRY_STR("");
}

const char *ferry_http_peer_address(const ferry_call *call) {
    const exchange *x = exchange_of(call);
    return !x ? "" : x->ctx ? ferry_peer_address(x->ctx) : blocking_peer(x);
}

int ferry_http_set_note(ferry_call *call, const char *key, ferry_str value) {
    exchange *x = exchange_of(call);
    int code = x ? exchange_add_note(x, ferry_cstr(key), value) : FERRY_EINVAL;
    if (x && code) x->fault = "out of memory";
    return code;
}

ferry_str ferry_http_note(const ferry_call *call, const char *key) {
    const exchange *x = exchange_of(call);
    for (const note *n = x ? x->notes : NULL; n; n = n->next)
        if (text_equal(n->key, ferry_cstr(key))) return n->value;
    return ABSENT;
}
