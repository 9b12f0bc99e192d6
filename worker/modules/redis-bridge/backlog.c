/* A queue of messages in one block: each is its two lengths, its topic and its values. */
#include "backlog.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_CAPACITY = 1 << 20 };

typedef struct lengths {
    uint32_t topic, values;
} lengths;

/* The content slides to the front only when that frees as much as it copies. */
static int backlog_make_room(backlog *b, size_t size) {
    size_t held = backlog_bytes(b);
    if (b->tail + size > b->capacity && b->head && b->head >= held) {
        memmove(b->data, b->data + b->head, held);
        b->head = 0;
        b->tail = held;
    }
    if (b->tail + size <= b->capacity) return 0;
    size_t capacity = (b->tail + size) * 2;
    char *grown = realloc(b->data, capacity);
    if (!grown) return FERRY_ENOMEM;
    b->data = grown;
    b->capacity = capacity;
    return 0;
}

static void backlog_put(backlog *b, const void *bytes, size_t length) {
    if (length) memcpy(b->data + b->tail, bytes, length);
    b->tail += length;
}

int backlog_add(backlog *b, backlog_message m, size_t limit) {
    lengths front = {(uint32_t)m.topic.len, (uint32_t)m.values.len};
    size_t size = sizeof front + m.topic.len + m.values.len;
    if (backlog_bytes(b) + size > limit) return FERRY_EBUSY;
    if (backlog_make_room(b, size)) return FERRY_ENOMEM;
    backlog_put(b, &front, sizeof front);
    backlog_put(b, m.topic.ptr, m.topic.len);
    backlog_put(b, m.values.ptr, m.values.len);
    b->count++;
    return 0;
}

backlog_message backlog_next(const backlog *b, size_t *offset) {
    lengths front;
    const char *at = b->data + b->head + *offset;
    memcpy(&front, at, sizeof front);
    at += sizeof front;
    *offset += sizeof front + front.topic + front.values;
    return (backlog_message){{at, front.topic}, {at + front.topic, front.values}};
}

void backlog_confirm(backlog *b, uint64_t number) {
    size_t offset = 0;
    for (; b->count && b->confirmed < number; b->count--, b->confirmed++) backlog_next(b, &offset);
    b->head += offset;
    if (!b->count) b->head = b->tail = 0;
    if (!b->count && b->capacity > KEPT_CAPACITY) backlog_free(b);
}

int backlog_save(const backlog *b, ferry_out *out) {
    ferry_put_uint(out, b->confirmed);
    int failed = ferry_put_uint(out, b->count);
    for (size_t offset = 0; offset < backlog_bytes(b);) {
        backlog_message m = backlog_next(b, &offset);
        ferry_put_bin(out, m.topic);
        failed = ferry_put_bin(out, m.values);
    }
    return failed;
}

int backlog_restore(backlog *b, ferry_in *in) {
    b->confirmed = ferry_get_u64(in);
    for (uint64_t left = ferry_get_u64(in); left && !ferry_in_error(in); left--) {
        ferry_str topic = ferry_get_str(in), values = ferry_get_str(in);
        if (backlog_add(b, (backlog_message){topic, values}, SIZE_MAX)) return FERRY_ENOMEM;
    }
    return ferry_in_error(in);
}

void backlog_free(backlog *b) {
    free(b->data);
    *b = (backlog){.confirmed = b->confirmed};
}
