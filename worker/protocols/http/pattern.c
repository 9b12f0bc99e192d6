/* The patterns of routes and guards. */
#include "worker/protocols/http/pattern.h"

#include "worker/protocols/http/field.h"
#include "worker/protocols/http/url.h"

segment_kind pattern_segment_kind(ferry_str segment) {
    if (segment.len < 2 || *segment.ptr != '{' || segment.ptr[segment.len - 1] != '}')
        return SEGMENT_LITERAL;
    bool dots = segment.len >= 5 && memcmp(segment.ptr + segment.len - 4, "...", 3) == 0;
    return dots ? SEGMENT_WILDCARD : SEGMENT_PARAMETER;
}

static ferry_str segment_name(ferry_str segment) {
    segment_kind kind = pattern_segment_kind(segment);
    size_t marks = kind == SEGMENT_WILDCARD ? strlen("{...}") : strlen("{}");
    return kind == SEGMENT_LITERAL ? FERRY_STR("")
                                   : (ferry_str){segment.ptr + 1, segment.len - marks};
}

static const char *segment_fault(ferry_str segment, ferry_str later) {
    segment_kind kind = pattern_segment_kind(segment);
    if (kind == SEGMENT_LITERAL) {
        if (text_equal(segment, FERRY_STR("*"))) return "a wildcard is written {name...}";
        if (memchr(segment.ptr, '?', segment.len)) return "the query is no part of a pattern";
        bool braces =
            memchr(segment.ptr, '{', segment.len) || memchr(segment.ptr, '}', segment.len);
        return braces ? "a {parameter} must be a whole segment" : NULL;
    }
    if (!field_is_token(segment_name(segment))) return "a parameter needs a plain name";
    if (kind == SEGMENT_WILDCARD && later.ptr) return "a wildcard must come last";
    while (later.ptr)
        if (text_equal(segment_name(field_cut(&later, '/')), segment_name(segment)))
            return "two parameters have the same name";
    return NULL;
}

const char *pattern_read(pattern *p, const char *text) {
    ferry_str rest = text_from(text);
    p->method = *text == '/' ? FERRY_STR("") : field_cut(&rest, ' ');
    if (!rest.len || *rest.ptr != '/' || (*text != '/' && !field_is_token(p->method)))
        return "a pattern is a path, with or without a method before it, as in \"GET /users/{id}\"";
    for (size_t i = 0; i < p->method.len; i++)
        if (text[i] >= 'a' && text[i] <= 'z') return "a method is written in capitals";
    p->segments = rest = text_after(rest, 1);
    const char *fault = NULL;
    while (rest.ptr && !fault) {
        ferry_str segment = field_cut(&rest, '/');
        fault = segment_fault(segment, rest);
    }
    return fault;
}

ferry_str pattern_parameter(const pattern *p, ferry_str path, ferry_str name) {
    path = text_after(path, 1);
    for (ferry_str rest = p->segments; rest.ptr && path.ptr && name.len;) {
        ferry_str segment = field_cut(&rest, '/');
        bool wildcard = pattern_segment_kind(segment) == SEGMENT_WILDCARD;
        ferry_str value = wildcard ? path : field_cut(&path, '/');
        if (text_equal(segment_name(segment), name)) return value;
    }
    return (ferry_str){0};
}

bool pattern_covers(const pattern *p, const request_head *request) {
    bool as_get =
        text_equal(request->method, FERRY_STR("HEAD")) && text_equal(p->method, FERRY_STR("GET"));
    if (p->method.len && !as_get && !text_equal(p->method, request->method)) return false;
    ferry_str path = text_after(request->path, 1);
    for (ferry_str rest = p->segments; rest.len;) {
        ferry_str segment = field_cut(&rest, '/');
        segment_kind kind = pattern_segment_kind(segment);
        if (kind == SEGMENT_WILDCARD) return true;
        if (!path.ptr) return false;
        ferry_str value = field_cut(&path, '/');
        if (kind == SEGMENT_LITERAL && !url_equal(value, segment, false)) return false;
    }
    return true;
}
