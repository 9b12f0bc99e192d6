/* Arguments and results. Small ones lie in the task's cell, and others in their writer's arena. */
#include "worker/task/task.h"

static arena own;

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

bool payload_store(task_cell *cell, task_payload *payload, ferry_str bytes) {
    if (LIKELY(bytes.len <= 8)) {
        for (size_t i = 0; i < bytes.len; i++) cell->bytes[i] = bytes.ptr[i];
    } else if (bytes.len <= TASK_INLINE_BYTES) {
        memcpy(cell->bytes, bytes.ptr, bytes.len);
    } else {
        uint32_t offset;
        if (!arena_alloc(&own, bytes.len, &offset)) return false;
        memcpy(own.memory + offset, bytes.ptr, bytes.len);
        payload->offset = offset;
    }
    payload->length = (uint32_t)bytes.len;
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
