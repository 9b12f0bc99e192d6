/* Writes responses, and is the only way for a module's text to get into a head. */
#include "worker/protocols/http/response.h"

#include "worker/pipeline/outlet.h"
#include "worker/protocols/http/field.h"
#include "worker/protocols/http/status.h"

#include <stdio.h>

enum { OWN_LINES_BYTES = 200 }; /* the most that the server adds to the module's header lines */

/* A large body leaves room before it for the head, so that its buffer can become the output. */
enum { LARGE_BODY = 16 * 1024, HEAD_ROOM = 1024 };

static inline __attribute__((always_inline)) int fields_append(exchange *x, ferry_str name,
                                                               ferry_str value) {
    size_t length = name.len + strlen(": ") + value.len + strlen("\r\n");
    char *at = buffer_reserve(&x->fields, length);
    if (UNLIKELY(!at)) {
        x->fault = "out of memory";
        return FERRY_ENOMEM;
    }
    outlet line = {.at = at};
    outlet_put(&line, name);
    outlet_put(&line, FERRY_STR(": "));
    outlet_put(&line, value);
    outlet_put(&line, FERRY_STR("\r\n"));
    buffer_commit(&x->fields, length);
    return 0;
}

int response_add_field(exchange *x, ferry_str name, ferry_str value) {
    return fields_append(x, name, value);
}

static int response_misuse(exchange *x, const char *fault) {
    if (x && !x->fault && x->output == OUTPUT_NONE) x->fault = fault;
    return FERRY_EINVAL;
}

int ferry_http_set_status(ferry_call *call, int status) {
    exchange *x = exchange_of(call);
    if (UNLIKELY(!x || x->output != OUTPUT_NONE || status < 200 || status > 599))
        return response_misuse(x, "the status is not from 200 to 599");
    x->status = (uint16_t)status;
    return 0;
}

static int response_set_type(exchange *x, ferry_str type) {
    if (UNLIKELY(x->typed || !field_is_value(type)))
        return response_misuse(x, "Content-Type is set twice, or has a control character");
    x->typed = true;
    return fields_append(x, FERRY_STR("Content-Type"), type);
}

int ferry_http_set_header(ferry_call *call, const char *name_text, ferry_str value) {
    exchange *x = exchange_of(call);
    ferry_str name = ferry_cstr(name_text);
    if (!x || x->output != OUTPUT_NONE || !field_is_token(name) || !field_is_value(value))
        return response_misuse(x, "a header has a malformed name, or a control character");
    if (field_equal(name, FERRY_STR("Content-Type"))) return response_set_type(x, value);
    if (field_equal(name, FERRY_STR("Content-Length")) ||
        field_equal(name, FERRY_STR("Transfer-Encoding")))
        return response_misuse(x, "Content-Length and Transfer-Encoding are the server's to set");
    if (field_equal(name, FERRY_STR("Connection"))) {
        x->closes |= field_equal(value, FERRY_STR("close"));
        return 0;
    }
    x->dated |= field_equal(name, FERRY_STR("Date"));
    return response_add_field(x, name, value);
}

int ferry_http_respond(ferry_call *call, int status, const char *type, ferry_str body) {
    int code = ferry_http_set_status(call, status);
    if (LIKELY(!code && type)) code = response_set_type(call->detail, text_from(type));
    buffer *page = &call->reply->bytes;
    if (UNLIKELY(body.len >= LARGE_BODY) && !code && !buffer_length(page) &&
        buffer_reserve(page, HEAD_ROOM + body.len))
        page->head = page->tail += HEAD_ROOM;
    return code ? code : ferry_append(call->reply, body);
}

void response_type_values(exchange *x) {
    if (!x->typed) response_set_type(x, FERRY_STR("application/msgpack"));
}

ferry_str response_body_of(exchange *x, const ferry_call *call, ferry_str outcome) {
    if (call->reply) { /* a function has continued the call */
        if (call->reply->values && !call->reply->plain) response_type_values(x);
        return outcome;
    }
    ferry_in value = reader_over(outcome);
    ferry_kind kind = ferry_peek(&value);
    if (kind == FERRY_NIL) return FERRY_STR("");
    if (kind == FERRY_STRING || kind == FERRY_BINARY) return ferry_get_str(&value);
    response_type_values(x);
    return outcome;
}

static inline bool status_has_content(int status) {
    return status >= 200 && status != 204 && status != 304;
}

bool response_has_body(const exchange *x) {
    return (!x->status || status_has_content(x->status)) &&
           !text_equal(x->head.method, FERRY_STR("HEAD"));
}

/* A body that nobody has read is skipped if it is on its way and of a bearable length. */
static inline bool response_must_close(const exchange *x) {
    if (!x->head.keep_alive || self.finishing || x->output == OUTPUT_UNTIL_CLOSE) return true;
    if (LIKELY(x->reader.step == BODY_DONE)) return false;
    return x->head.expects_continue || x->reader.step != BODY_DATA ||
           x->reader.left > exchange_limits(x)->max_message;
}

static inline void response_put_framing(outlet *o, const exchange *x, uint64_t length) {
    if (!x->typed && length)
        outlet_put(o, FERRY_STR("Content-Type: text/plain; charset=utf-8\r\n"));
    if (x->output == OUTPUT_CHUNKS) {
        outlet_put(o, FERRY_STR("Transfer-Encoding: chunked\r\n"));
    } else if (x->output != OUTPUT_UNTIL_CLOSE) {
        outlet_put(o, FERRY_STR("Content-Length: "));
        outlet_put_number(o, length, 10);
        outlet_put(o, FERRY_STR("\r\n"));
    }
}

static void response_write(exchange *x, exchange_output output, uint64_t length, ferry_str body) {
    if (!x->status) x->status = 200;
    if (UNLIKELY(x->status >= 500)) self_count(http_server_errors);
    if (UNLIKELY(x->status >= 400 && x->status < 500)) self_count(http_client_errors);
    x->output = (uint8_t)output;
    if (LIKELY(x->status != 101)) x->closes |= response_must_close(x);
    x->sent = body.len;

    outlet o;
    ferry_str fields = buffer_bytes(&x->fields);
    if (!outlet_open(&o, x->ctx, OWN_LINES_BYTES + fields.len + body.len)) return;
    if (LIKELY(x->status == 200))
        outlet_put(&o, FERRY_STR("HTTP/1.1 200 OK\r\n"));
    else
        outlet_put(&o, status_line(x->status));
    if (LIKELY(!x->dated)) outlet_put(&o, (ferry_str){status_date_line(), DATE_LINE_BYTES});
    outlet_put(&o, fields);
    if (LIKELY(status_has_content(x->status))) response_put_framing(&o, x, length);
    if (UNLIKELY(x->closes))
        outlet_put(&o, FERRY_STR("Connection: close\r\n"));
    else if (UNLIKELY(x->head.old))
        outlet_put(&o, FERRY_STR("Connection: keep-alive\r\n"));
    outlet_put(&o, FERRY_STR("\r\n"));
    outlet_put(&o, body);
    outlet_close(&o);
}

/* Follows the head, which is in the output. */
static void response_send_large(exchange *x, ferry_str body) {
    buffer *page = &x->reply.bytes;
    ferry_str built = buffer_bytes(page);
    x->sent = body.len;
    if (built.ptr == body.ptr && built.len == body.len)
        ctx_write_buffer(x->ctx, page);
    else
        ferry_write(x->ctx, body);
}

void response_send(exchange *x, ferry_str body) {
    bool sent = response_has_body(x), large = body.len >= LARGE_BODY;
    response_write(x, OUTPUT_DONE, body.len, sent && !large ? body : FERRY_STR(""));
    if (UNLIKELY(sent && large)) response_send_large(x, body);
}

void response_send_head(exchange *x, exchange_output output, uint64_t length) {
    response_write(x, output, length, FERRY_STR(""));
    buffer_free(&x->fields);
}

void response_send_error(exchange *x, int status, ferry_str text) {
    char line[256];
    snprintf(line, sizeof line, "%.*s\n", TEXT_ARGS(text));
    buffer_truncate(&x->fields, 0);
    x->typed = x->dated = false;
    x->status = (uint16_t)status;
    response_add_field(x, FERRY_STR("X-Content-Type-Options"), FERRY_STR("nosniff"));
    response_send(x, text_from(line));
}
