/* An exchange's memory, and how it travels to a task worker or to the next generation. */
#include "worker/protocols/http/exchange.h"

#include "shared/base/recycler.h"
#include "worker/loop/turn.h"

#include <stdalign.h>
#include <sys/param.h>

enum { LARGEST_KEPT_BUFFER = 4096 };

static recycler spare;

/* The last exchange leaves these to the next, which is usually about to need the same. */
typedef struct bequest {
    char *data;
    size_t capacity;
} bequest;
static bequest spare_fields, spare_reply;

static inline void buffer_bequeath(buffer *from, bequest *to) {
    if (UNLIKELY(to->data || from->capacity > LARGEST_KEPT_BUFFER))
        buffer_free(from);
    else
        *to = (bequest){from->data, from->capacity};
}

static inline void buffer_inherit(buffer *empty, bequest *from) {
    empty->data = from->data;
    empty->capacity = (uint32_t)from->capacity;
    *from = (bequest){0};
}

exchange *exchange_new(void) {
    exchange *x = recycler_take(&spare, sizeof *x);
    *x = (exchange){0};
    x->began = turn_time;
    buffer_inherit(&x->fields, &spare_fields);
    buffer_inherit(&x->reply.bytes, &spare_reply);
    return x;
}

/* Each block behind exchange_alloc starts with the buffer of the one before it. */
static buffer block_before(buffer block) {
    memcpy(&block, block.data, sizeof block);
    return block;
}

void exchange_free(exchange *x) {
    while (UNLIKELY(x->kept.data)) {
        buffer block = x->kept;
        x->kept = block_before(block);
        buffer_free(&block);
    }
    buffer_free(&x->collected);
    buffer_bequeath(&x->fields, &spare_fields);
    buffer_bequeath(&x->reply.bytes, &spare_reply);
    recycler_give(&spare, x);
}

void *exchange_alloc(exchange *x, size_t size) {
    size = roundup(size, alignof(note));
    if (size >= x->kept.capacity - x->kept.tail) {
        buffer block = {0};
        if (!buffer_reserve(&block, sizeof block + size + 1)) return NULL;
        buffer_append(&block, &x->kept, sizeof x->kept);
        x->kept = block;
    }
    buffer_commit(&x->kept, size);
    return x->kept.data + x->kept.tail - size;
}

/* Its pointer is NULL if memory is short. */
static ferry_str exchange_copy(exchange *x, ferry_str text) {
    char *copy = exchange_alloc(x, text.len);
    if (copy && text.len) memcpy(copy, text.ptr, text.len);
    return (ferry_str){copy, copy ? text.len : 0};
}

bool exchange_keep(exchange *x) {
    if (!x->owns_head && x->head.bytes.len) {
        const char *copy = exchange_copy(x, x->head.bytes).ptr;
        if (!copy) return false;
        head_relocate(&x->head, copy);
        x->owns_head = true;
    }
    if (!x->body.len || x->collected.data) return true;
    int code = buffer_append(&x->collected, x->body.ptr, x->body.len);
    x->body = buffer_bytes(&x->collected);
    return !code;
}

int exchange_add_note(exchange *x, ferry_str key, ferry_str value) {
    note **link = &x->notes;
    while (*link && !text_equal((*link)->key, key)) link = &(*link)->next;
    note made = {*link ? (*link)->next : NULL, exchange_copy(x, key), exchange_copy(x, value)};
    note *room = exchange_alloc(x, sizeof *room);
    if (!room || !made.key.ptr || !made.value.ptr) return FERRY_ENOMEM;
    *room = made;
    *link = room;
    return 0;
}

void exchange_pack_request(const exchange *x, ferry_out *out) {
    ferry_put_bin(out, x->head.bytes);
    for (const note *n = x->notes; n; n = n->next) {
        ferry_put_str(out, n->key);
        ferry_put_bin(out, n->value);
    }
    ferry_put_nil(out);
}

void exchange_unpack_request(exchange *x, ferry_in *in) {
    refusal why;
    ferry_str bytes = ferry_get_str(in);
    if (head_parse(&x->head, bytes, SIZE_MAX, &why)) reader_fail(in, FERRY_EPROTOCOL);
    if (!exchange_keep(x)) reader_fail(in, FERRY_ENOMEM);
    while (ferry_peek(in) == FERRY_STRING) {
        ferry_str key = ferry_get_str(in);
        if (exchange_add_note(x, key, ferry_get_str(in))) reader_fail(in, FERRY_ENOMEM);
    }
    ferry_get_nil(in);
}

void exchange_pack_response(const exchange *x, ferry_out *out) {
    ferry_put_uint(out, x->status);
    ferry_put_bin(out, buffer_bytes(&x->fields));
    ferry_put_bool(out, x->closes);
    ferry_put_bool(out, x->typed);
    ferry_put_bool(out, x->dated);
}

void exchange_unpack_response(exchange *x, ferry_in *in) {
    x->status = (uint16_t)ferry_get_u32(in);
    buffer_truncate(&x->fields, 0);
    reader_append_string(in, &x->fields);
    x->closes |= ferry_get_bool(in);
    x->typed = ferry_get_bool(in);
    x->dated = ferry_get_bool(in);
}

static bool guards_differ(const exchange *x) {
    uint64_t ours = 0;
    for (const route *g = NULL; (g = router_next_guard(&x->head, g));) ours += g->digest;
    return ours != x->guards;
}

/* A connection moves between calls, so no guard or route is running. */
static int exchange_save(const void *state, ferry_out *out, uint32_t version) {
    const exchange *x = *(exchange *const *)state;
    if (!x) return 0;
    ferry_put_uint(out, x->input);
    ferry_put_uint(out, x->began);
    if (x->input == INPUT_HEAD) return out->error;
    exchange_pack_request(x, out);
    exchange_pack_response(x, out);
    ferry_put_uint(out, x->output);
    ferry_put_uint(out, x->reader.step);
    ferry_put_uint(out, x->reader.left);
    ferry_put_uint(out, x->sent);
    ferry_put_uint(out, x->length);
    ferry_put_str(out, x->guest);
    ferry_put_bin(out, buffer_bytes(&x->collected));
    return ferry_put_uint(out, x->guards);
}

static int exchange_restore(void *state, ferry_in *in, uint32_t version) {
    if (!reader_more(in)) return 0;
    exchange *x = *(exchange **)state = exchange_new();
    x->ctx = CONTAINER_OF(state, ferry_ctx, state);
    x->input = (uint8_t)ferry_get_u32(in);
    x->began = ferry_get_u64(in);
    if (x->input == INPUT_HEAD) return ferry_end(in);
    exchange_unpack_request(x, in);
    exchange_unpack_response(x, in);
    x->output = (uint8_t)ferry_get_u32(in);
    x->reader.step = ferry_get_u32(in);
    x->reader.left = ferry_get_u64(in);
    x->sent = ferry_get_u64(in);
    x->length = ferry_get_u64(in);
    x->guest = exchange_copy(x, ferry_get_str(in));
    reader_append_string(in, &x->collected);
    x->guards = ferry_get_u64(in);
    if (ferry_end(in)) return in->error;
    x->unguarded = guards_differ(x);
    x->called = x->route = router_find(&x->head);
    return x->guest.ptr ? 0 : FERRY_ENOMEM;
}

static void exchange_release(void *state) {
    if (*(exchange **)state) exchange_free(*(exchange **)state);
}

const ferry_state_spec exchange_state = {.size = sizeof(exchange *),
                                         .version = 1,
                                         .save = exchange_save,
                                         .restore = exchange_restore,
                                         .release = exchange_release};

size_t exchange_buffered(const void *state) {
    const exchange *x = *(exchange *const *)state;
    if (!x) return 0;
    size_t total = (size_t)x->collected.capacity + x->fields.capacity + x->reply.bytes.capacity;
    for (buffer block = x->kept; block.data; block = block_before(block)) total += block.capacity;
    return total;
}

exchange *exchange_find(ferry_ctx *ctx) {
    ferry_ctx *http = ferry_find(ctx, "http");
    return http ? *exchange_slot(http) : NULL;
}
