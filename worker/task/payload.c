/* Arguments and results. Small ones lie in the task's cell, and others in their writer's arena. */
#include "worker/task/task.h"

static arena own;
static task_payload draft; /* the block that a result is being written in; none if it is empty */

void payload_start(void) {
    arena_init(&own, segment_arena(&self.segment, self.index), self.segment.arena_size);
}

void payload_stop(void) {
    arena_fini(&own);
}

void payload_trim(void) {
    arena_trim(&own);
}

size_t payload_limit(void) {
    return self.segment.largest_payload;
}

static bool draft_holds(const char *bytes) {
    return draft.length && bytes == own.memory + draft.offset;
}

static void draft_replace(task_payload next) {
    payload_free(draft);
    draft = next;
}

/* It takes at most a quarter of the arena, since its task may wait for others that need room. */
static bool draft_find_block(size_t needed, task_payload *block) {
    if (needed <= PAYLOAD_LARGE || needed > self.segment.arena_size / 4 || !self_on_loop)
        return false;
    for (block->length = PAYLOAD_LARGE; block->length < needed;) block->length *= 2;
    lent_reclaim(false);
    return arena_alloc(&own, block->length, &block->offset);
}

char *payload_draft_grow(buffer *bytes, size_t room) {
    ferry_str content = buffer_bytes(bytes);
    size_t needed = content.len + room + 1;
    task_payload block;
    bool was_in_arena = draft_holds(bytes->data), fits = draft_find_block(needed, &block);
    if (!fits && !was_in_arena) return buffer_grow(bytes, room);

    buffer larger = {0};
    if (fits) larger = (buffer){.data = own.memory + block.offset, .capacity = block.length};
    if (!buffer_reserve(&larger, needed - 1)) return NULL;
    buffer_append(&larger, content.ptr, content.len);
    if (!was_in_arena) buffer_free(bytes);
    if (fits) draft_replace(block);
    *bytes = larger;
    return larger.data + larger.tail;
}

void payload_draft_end(buffer *bytes) {
    if (LIKELY(!draft.length)) return;
    if (draft_holds(bytes->data)) *bytes = (buffer){0};
    draft_replace((task_payload){0});
}

bool payload_store(task_cell *cell, task_payload *payload, ferry_str bytes) {
    if (LIKELY(bytes.len <= TASK_INLINE_BYTES)) {
        text_put_fresh(cell->bytes, bytes);
    } else {
        uint32_t offset;
        if (!arena_alloc(&own, bytes.len, &offset)) return false;
        memcpy(own.memory + offset, bytes.ptr, bytes.len);
        payload->offset = offset;
    }
    payload->length = (uint32_t)bytes.len;
    return true;
}

bool payload_store_draft(task_cell *cell, buffer *bytes) {
    if (!draft_holds(bytes->data)) return false;
    task_payload result = {(uint32_t)buffer_length(bytes), draft.offset};
    payload_draft_end(bytes);
    payload_adopt(result);
    cell->result = result;
    return true;
}

void payload_adopt(task_payload payload) {
    if (payload.length > TASK_INLINE_BYTES) arena_adopt(&own, payload.offset, payload.length);
}

void payload_free(task_payload payload) {
    if (payload.length > TASK_INLINE_BYTES) arena_free(&own, payload.offset, payload.length);
}

ferry_str payload_bytes(const task_cell *cell, task_payload payload, uint32_t writer) {
    if (LIKELY(payload.length <= TASK_INLINE_BYTES))
        return (ferry_str){cell->bytes, payload.length};
    if (writer >= self.segment.seat_count ||
        (size_t)payload.offset + payload.length > self.segment.arena_size)
        return (ferry_str){0};
    return (ferry_str){segment_arena(&self.segment, writer) + payload.offset, payload.length};
}
