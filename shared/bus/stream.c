/* A ring of records with one writer. */
#include "shared/bus/stream.h"

#include "shared/base/text.h"

#include <sys/param.h>

typedef struct header {
    uint32_t payload;
    uint16_t name, key;
    int32_t type, code;
    uint64_t target, token;
} header;

enum { ALLOWANCE = sizeof(header) + RECORD_LONGEST_NAME + RECORD_LONGEST_KEY + 8, PAGE = 1 << 16 };

enum { PREFETCH_BYTES = 512 };

size_t stream_overhang_for(size_t largest_payload) {
    return roundup(largest_payload + ALLOWANCE, (size_t)PAGE);
}

size_t stream_largest_payload(stream s) {
    return s.overhang - ALLOWANCE;
}

static size_t record_size(const header *h) {
    return (sizeof *h + (size_t)h->name + h->key + h->payload + 7) & ~(size_t)7;
}

static uint64_t position_after(stream s, uint64_t position, size_t size) {
    return MIN(position + size, (position | (s.size - 1)) + 1);
}

uint64_t stream_read(stream s, uint64_t position, record *r) {
    const char *at = s.memory + (position & (s.size - 1));
    const volatile header *from = (const header *)at; /* each length is read once */
    header h = {from->payload, from->name,   from->key,  from->type,
                from->code,    from->target, from->token};
    __builtin_prefetch(at + PREFETCH_BYTES);
    if (UNLIKELY(record_size(&h) > s.overhang || h.name > RECORD_LONGEST_NAME ||
                 h.key > RECORD_LONGEST_KEY))
        return 0;
    at += sizeof h;
    *r = (record){(record_type)h.type,
                  h.code,
                  h.target,
                  h.token,
                  {at, h.name},
                  {at + h.name, h.key},
                  {at + h.name + h.key, h.payload}};
    return position_after(s, position, record_size(&h));
}

static bool writer_has_room(stream_writer *w, size_t size) {
    uint64_t end = position_after(w->stream, w->tail, size);
    if (UNLIKELY(end - w->floor > w->stream.size)) w->floor = w->raise_floor(end - w->stream.size);
    return end - w->floor <= w->stream.size;
}

static char *writer_advance(stream_writer *w, size_t size) {
    char *at = w->stream.memory + (w->tail & (w->stream.size - 1));
    w->tail = position_after(w->stream, w->tail, size);
    return at;
}

int stream_put(stream_writer *w, const record *r) {
    header h = {(uint32_t)r->payload.len,
                (uint16_t)r->name.len,
                (uint16_t)r->key.len,
                r->type,
                r->code,
                r->target,
                r->token};
    size_t size = record_size(&h);
    MUST(size <= w->stream.overhang);
    char *at;
    if (LIKELY(!w->backlog.data && writer_has_room(w, size))) {
        at = writer_advance(w, size);
    } else {
        if (!(at = buffer_reserve(&w->backlog, size))) return FERRY_ENOMEM;
        buffer_commit(&w->backlog, size);
    }
    /* Field by field: a wide copy of narrow stores that were just made would stall. */
    volatile header *to = (header *)at;
    to->payload = h.payload;
    to->name = h.name;
    to->key = h.key;
    to->type = h.type;
    to->code = h.code;
    to->target = h.target;
    to->token = h.token;
    __builtin_prefetch(at + PREFETCH_BYTES, 1);
    text_put(text_put(text_put(at + sizeof h, r->name), r->key), r->payload);
    return 0;
}

static size_t backlog_first_size(const stream_writer *w) {
    header h;
    memcpy(&h, buffer_bytes(&w->backlog).ptr, sizeof h);
    return record_size(&h);
}

bool stream_can_catch_up(stream_writer *w) {
    return w->backlog.data && writer_has_room(w, backlog_first_size(w));
}

bool stream_catch_up(stream_writer *w) {
    while (stream_can_catch_up(w)) {
        size_t size = backlog_first_size(w);
        memcpy(writer_advance(w, size), buffer_bytes(&w->backlog).ptr, size);
        buffer_consume(&w->backlog, size);
    }
    return !w->backlog.data;
}
