/* Takes a request's body out of the stream. */
#include "worker/protocols/http/body.h"

#include "worker/protocols/http/field.h"
#include "worker/protocols/http/url.h"

#include <sys/param.h>

enum { LONGEST_SIZE_LINE = 4096 };

/* Takes a line without its CRLF, and returns false if it is malformed. */
static bool size_read(body_reader *r, ferry_str line, size_t trailer_limit) {
    uint64_t size = 0;
    size_t digits = 0;
    for (int digit; digits < line.len && (digit = url_hex_digit(line.ptr[digits])) >= 0; digits++) {
        if (size >> 56) return false;
        size = size * 16 + (uint64_t)digit;
    }
    ferry_str extension = field_trim(text_after(line, digits));
    if (!digits || (digits < line.len && (extension.len < 2 || *extension.ptr != ';')))
        return false;
    *r = size ? (body_reader){size, BODY_CHUNK_DATA} : (body_reader){trailer_limit, BODY_TRAILER};
    return true;
}

static bool trailer_read(body_reader *r, ferry_str line) {
    r->left -= line.len + 2;
    if (!line.len) r->step = BODY_DONE;
    return !line.len || (field_is_token(field_cut(&line, ':')) && line.ptr);
}

static bool line_read(body_reader *r, ferry_str line, size_t trailer_limit) {
    if (!line.len || line.ptr[--line.len] != '\r' || !field_is_value(line)) return false;
    if (r->step == BODY_TRAILER) return trailer_read(r, line);
    if (r->step == BODY_CHUNK_SIZE) return size_read(r, line, trailer_limit);
    r->step = BODY_CHUNK_SIZE;
    return true;
}

ptrdiff_t body_read(body_reader *r, ferry_str in, size_t seen, size_t trailer_limit,
                    ferry_str *piece, refusal *why) {
    *piece = (ferry_str){in.ptr, 0};
    if (r->step == BODY_DATA || r->step == BODY_CHUNK_DATA) {
        piece->len = MIN(in.len, r->left);
        r->left -= piece->len;
        if (!r->left) r->step = r->step == BODY_DATA ? BODY_DONE : BODY_CHUNK_END;
        return (ptrdiff_t)piece->len;
    }
    size_t longest = r->step == BODY_CHUNK_END    ? strlen("\r\n")
                     : r->step == BODY_CHUNK_SIZE ? LONGEST_SIZE_LINE
                                                  : r->left;
    size_t within = MIN(in.len, longest), from = MIN(seen, within);
    const char *end = memchr(in.ptr + from, '\n', within - from);
    if (!end && in.len < longest) return 0;
    if (end && line_read(r, (ferry_str){in.ptr, (size_t)(end - in.ptr)}, trailer_limit))
        return end - in.ptr + 1;
    *why = !end && r->step == BODY_TRAILER ? (refusal){431, "the trailers are longer than max_head"}
                                           : (refusal){400, "the chunks are malformed"};
    return -1;
}
