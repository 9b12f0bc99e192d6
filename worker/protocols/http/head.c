/* Parses the head of a request. */
#include "worker/protocols/http/head.h"

#include "worker/protocols/http/field.h"
#include "worker/protocols/http/url.h"

#include <sys/param.h>

enum { LONGEST_LENGTH_DIGITS = 18 };

typedef struct parser {
    const char *at, *end;
    request_head *head;
    refusal *why;
    bool has_host, has_length, has_coding, other_coding;
    bool wants_close, wants_keep_alive;
} parser;

static head_result parser_refuse(parser *p, int status, const char *cause) {
    *p->why = (refusal){status, cause};
    return HEAD_REFUSED;
}

static inline ferry_str parser_take(parser *p, const char *until) {
    ferry_str taken = {p->at, (size_t)(until - p->at)};
    p->at = until;
    return taken;
}

/* Steps over a literal. */
static inline head_result parser_expect(parser *p, ferry_str literal, const char *cause) {
    size_t left = (size_t)(p->end - p->at);
    if (LIKELY(left >= literal.len && memcmp(p->at, literal.ptr, literal.len) == 0)) {
        p->at += literal.len;
        return HEAD_WHOLE;
    }
    if (left < literal.len && memcmp(p->at, literal.ptr, left) == 0) return HEAD_PARTIAL;
    return parser_refuse(p, 400, cause);
}

static inline bool host_is_sound(const parser *p, ferry_str host) {
    return field_skip(host.ptr, p->end, CHAR_HOST) >= host.ptr + host.len;
}

/* For a target that does not start with a slash: "*", or a whole URL. */
static head_result target_read_absolute(parser *p) {
    request_head *h = p->head;
    if (text_equal(h->method, FERRY_STR("CONNECT")))
        return parser_refuse(p, 501, "CONNECT is not supported");
    if (text_equal(h->target, FERRY_STR("*")) && text_equal(h->method, FERRY_STR("OPTIONS")))
        return HEAD_WHOLE;
    ferry_str rest = h->path, scheme = field_cut(&rest, '/');
    bool known =
        field_equal(scheme, FERRY_STR("http:")) || field_equal(scheme, FERRY_STR("https:"));
    if (!known || !rest.len || *rest.ptr != '/')
        return parser_refuse(p, 400, "the target is neither a path nor an http URL");
    rest = text_after(rest, 1);
    h->host = field_cut(&rest, '/');
    h->path = rest.ptr ? (ferry_str){rest.ptr - 1, rest.len + 1} : (ferry_str){h->host.ptr - 1, 1};
    if (h->host.len && host_is_sound(p, h->host)) return HEAD_WHOLE;
    return parser_refuse(p, 400, "the target's host is malformed");
}

static inline head_result target_read(parser *p) {
    request_head *h = p->head;
    const char *at = p->at, *question = NULL;
    bool suspect = false;
    for (; (at = field_skip(at, p->end, CHAR_PATH)) < p->end && *at != ' '; at++) {
        if (*at != '.' && *at != '%' && *at != '?')
            return parser_refuse(p, 400, "the target has a character that must be escaped");
        if (question) continue;
        if (*at == '?') question = at;
        h->escaped |= *at == '%';
        suspect |= *at == '%' || (*at == '.' && at[-1] == '/');
    }
    if (at == p->end) return HEAD_PARTIAL;
    h->path = h->target = parser_take(p, at);
    if (question) {
        h->path.len = (size_t)(question - h->path.ptr);
        h->query = text_after(h->target, h->path.len + 1);
    }
    if (UNLIKELY(*h->target.ptr != '/') && target_read_absolute(p)) return HEAD_REFUSED;
    if (LIKELY(!suspect) || url_path_is_sound(h->path)) return HEAD_WHOLE;
    return parser_refuse(p, 400, "the path has a broken escape, a NUL or a dot segment");
}

/* For anything but HTTP/1.1. */
static head_result version_read_other(parser *p) {
    static const char shape[] = " HTTP/0.0\r\n";
    const char *version = p->at;
    for (const char *wanted = shape; *wanted; wanted++, p->at++) {
        if (p->at == p->end) return HEAD_PARTIAL;
        if (*wanted == '0' ? *p->at < '0' || *p->at > '9' : *p->at != *wanted)
            return parser_refuse(p, 400, "the request line does not end in a version and CRLF");
    }
    p->head->old = version[8] == '0';
    return version[6] == '1' ? HEAD_WHOLE : parser_refuse(p, 505, "only HTTP/1 is supported");
}

static inline head_result request_line_read(parser *p) {
    static const char usual[] = " HTTP/1.1\r\n", malformed[] = "the request line is malformed";
    bool get = p->end - p->at > 4 && memcmp(p->at, "GET ", 4) == 0;
    p->head->method = parser_take(p, get ? p->at + 3 : field_skip(p->at, p->end, CHAR_TOKEN));
    if (UNLIKELY(!p->head->method.len)) return parser_refuse(p, 400, malformed);
    head_result result = parser_expect(p, FERRY_STR(" "), malformed);
    if (UNLIKELY(result || (result = target_read(p)))) return result;
    if (UNLIKELY((size_t)(p->end - p->at) < strlen(usual) ||
                 memcmp(p->at, usual, strlen(usual)) != 0))
        return version_read_other(p);
    p->at += strlen(usual);
    return HEAD_WHOLE;
}

static inline head_result host_read(parser *p, ferry_str value) {
    if (p->has_host || !host_is_sound(p, value))
        return parser_refuse(p, 400, "Host is malformed or repeated");
    p->has_host = true;
    if (!p->head->host.ptr) p->head->host = value; /* a whole URL as the target overrules it */
    return HEAD_WHOLE;
}

static head_result length_read(parser *p, ferry_str value) {
    bool sound = value.len && !p->has_length;
    for (size_t i = 0; i < value.len; i++) sound &= value.ptr[i] >= '0' && value.ptr[i] <= '9';
    if (!sound) return parser_refuse(p, 400, "Content-Length is malformed or repeated");
    while (value.len && *value.ptr == '0') value = text_after(value, 1);
    if (value.len > LONGEST_LENGTH_DIGITS)
        return parser_refuse(p, 400, "Content-Length is out of range");
    p->has_length = true;
    for (size_t i = 0; i < value.len; i++)
        p->head->content_length = p->head->content_length * 10 + (uint64_t)(value.ptr[i] - '0');
    return HEAD_WHOLE;
}

static head_result codings_read(parser *p, ferry_str list) {
    p->has_coding = true;
    while (list.ptr) {
        if (p->head->chunked) return parser_refuse(p, 400, "chunked must be the last coding");
        ferry_str coding = field_trim(field_cut(&list, ','));
        if (!coding.len) return parser_refuse(p, 400, "Transfer-Encoding is malformed");
        p->head->chunked = field_is(coding, FERRY_STR("chunked"));
        p->other_coding |= !p->head->chunked;
    }
    return HEAD_WHOLE;
}

static head_result options_read(parser *p, ferry_str list) {
    if (field_is(list, FERRY_STR(" keep-alive")))
        p->wants_keep_alive = true;
    else
        while (list.ptr) {
            ferry_str option = field_trim(field_cut(&list, ','));
            p->wants_close |= field_is(option, FERRY_STR("close"));
            p->wants_keep_alive |= field_is(option, FERRY_STR("keep-alive"));
        }
    return HEAD_WHOLE;
}

static head_result expectations_read(parser *p, ferry_str list) {
    while (list.ptr && !p->head->old) {
        ferry_str expectation = field_trim(field_cut(&list, ','));
        if (field_is(expectation, FERRY_STR("100-continue")))
            p->head->expects_continue = true;
        else if (expectation.len)
            return parser_refuse(p, 417, "unknown expectation");
    }
    return HEAD_WHOLE;
}

static inline head_result field_note(parser *p, ferry_str name, ferry_str value) {
    if (field_is(name, FERRY_STR("host"))) return host_read(p, field_trim(value));
    if (field_is(name, FERRY_STR("connection"))) return options_read(p, value);
    if (field_is(name, FERRY_STR("content-length"))) return length_read(p, field_trim(value));
    if (field_is(name, FERRY_STR("transfer-encoding"))) return codings_read(p, value);
    if (field_is(name, FERRY_STR("expect"))) return expectations_read(p, value);
    return HEAD_WHOLE;
}

static inline head_result fields_read(parser *p) {
    static const char malformed[] = "a header line is malformed";
    const char *first = p->at;
    for (ferry_str name; (name = parser_take(p, field_skip(p->at, p->end, CHAR_TOKEN))).len;) {
        head_result result = parser_expect(p, FERRY_STR(":"), malformed);
        if (UNLIKELY(result)) return result;
        ferry_str value = parser_take(p, field_skip_value(p->at, p->end));
        result = parser_expect(p, FERRY_STR("\r\n"), malformed);
        if (UNLIKELY(result || (result = field_note(p, name, value)))) return result;
    }
    p->head->fields = (ferry_str){first, (size_t)(p->at - first)};
    return parser_expect(p, FERRY_STR("\r\n"), malformed);
}

static inline head_result framing_check(parser *p) {
    request_head *h = p->head;
    h->keep_alive = !p->wants_close && (!h->old || p->wants_keep_alive);
    if (UNLIKELY(!p->has_host && !h->old)) return parser_refuse(p, 400, "Host is missing");
    if (LIKELY(!p->has_coding)) return HEAD_WHOLE;
    if (p->has_length || h->old || !h->chunked)
        return parser_refuse(p, 400, "the length of the body is ambiguous");
    return p->other_coding ? parser_refuse(p, 501, "the only coding is chunked") : HEAD_WHOLE;
}

head_result head_parse(request_head *h, ferry_str in, size_t limit, refusal *why) {
    parser p = {.at = in.ptr, .end = in.ptr + MIN(in.len, limit), .head = h, .why = why};
    head_result result = request_line_read(&p);
    if (UNLIKELY(result == HEAD_PARTIAL && in.len >= limit))
        return parser_refuse(&p, 414, "the request line is longer than max_head");
    if (LIKELY(!result)) result = fields_read(&p);
    if (UNLIKELY(result == HEAD_PARTIAL && in.len >= limit))
        return parser_refuse(&p, 431, "the head is longer than max_head");
    if (UNLIKELY(result || (result = framing_check(&p)))) return result;
    h->bytes = (ferry_str){in.ptr, (size_t)(p.at - in.ptr)};
    return HEAD_WHOLE;
}

bool head_may_be_whole(ferry_str in, size_t seen) {
    for (size_t i = MAX(seen, 2); i < in.len; i++) /* a bare LF counts, so that it is refused */
        if (in.ptr[i] == '\n' && (in.ptr[i - 1] != '\r' || in.ptr[i - 2] == '\n')) return true;
    return false;
}

void head_relocate(request_head *h, const char *copy) {
    ferry_str *parts[] = {&h->method, &h->target, &h->path, &h->query, &h->host, &h->fields};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i]->ptr) parts[i]->ptr = copy + (parts[i]->ptr - h->bytes.ptr);
    h->bytes.ptr = copy;
}
