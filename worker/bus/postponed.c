/* A queue of outcomes, in the order of the bus. */
#include "worker/bus/postponed.h"

#include "worker/task/future.h"

typedef struct postponed {
    uint64_t position;
    ferry_future future;
    int code;
    uint32_t length;
} postponed;

static buffer queue; /* each is followed by its outcome */

static void complete_now(ferry_future id, int code, ferry_str outcome) {
    future *f = future_find(id);
    if (f) future_complete(f, code, outcome);
}

void postponed_add(uint64_t position, ferry_future id, int code, ferry_str outcome) {
    postponed p = {position, id, code, (uint32_t)outcome.len};
    if (!position) {
        complete_now(id, code, outcome);
    } else if (!buffer_reserve(&queue, sizeof p + outcome.len)) {
        complete_now(id, FERRY_ENOMEM, FERRY_STR(""));
    } else {
        buffer_append(&queue, &p, sizeof p);
        buffer_append(&queue, outcome.ptr, outcome.len);
    }
}

void postponed_complete(uint64_t position) {
    for (postponed p; queue.data; buffer_consume(&queue, sizeof p + p.length)) {
        const char *first = buffer_bytes(&queue).ptr;
        memcpy(&p, first, sizeof p);
        if (p.position > position) return;
        complete_now(p.future, p.code, (ferry_str){first + sizeof p, p.length});
    }
}

bool postponed_any(void) {
    return queue.data;
}

void postponed_free(void) {
    buffer_free(&queue);
}
