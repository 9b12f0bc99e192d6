/* Takes new connections from the master, and never more than it has descriptors for: the kernel
 * would close the rest, while a batch that stays unread is taken back. */
#include "worker/connection/inbox.h"

#include "shared/ipc/descriptor.h"
#include "shared/ipc/packet.h"
#include "shared/log/log.h"
#include "worker/loop/loop.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"

#include <sys/param.h>
#include <unistd.h>

enum { BATCHES_PER_TURN = 8, SHORTAGE_RETRY_MS = 100 };
enum { LEAST_RESERVE = 8, MOST_RESERVE = 256, MOST_COUNTED = 4096 };

static int inbox = -1, descriptor_limit;
static inbox_taker taker;
static uint32_t capacity;
static uv_poll_t inbox_poll;
static timer shortage_timer;

static void inbox_ready(uv_poll_t *poll, int status, int events);

static void inbox_resume(timer *t) {
    atomic_store(&self.seat->capacity, capacity);
    uv_poll_start(&inbox_poll, UV_READABLE, inbox_ready);
}

static uint64_t inbox_waiting(void) {
    return atomic_load(&self.seat->dispatched) - atomic_load(&self.seat->arrivals);
}

static bool inbox_has_room(void) {
    unsigned wanted = (unsigned)MIN(MAX(inbox_waiting(), 1), ARRIVAL_BATCH);
    unsigned room = fd_count_free(wanted + 1); /* opening a parcel takes one more */
    if (room > wanted) return true;
    log_limited(FERRY_WARN, "out of descriptors (the limit is %d); new connections wait",
                descriptor_limit);
    atomic_store(&self.seat->capacity,
                 MIN(capacity, self.seat->connections + (room ? room - 1 : 0)));
    uv_poll_stop(&inbox_poll);
    timer_start(&shortage_timer, turn_time + SHORTAGE_RETRY_MS);
    return false;
}

static bool inbox_take_batch(void) {
    arrival batch[ARRIVAL_BATCH];
    packet_fds fds;
    ssize_t length = inbox_has_room() ? packet_receive(inbox, batch, sizeof batch, &fds) : -1;
    if (length == 0) uv_poll_stop(&inbox_poll);
    if (length <= 0) return false;

    unsigned count = (unsigned)((size_t)length / sizeof *batch);
    if (taker.prepare) taker.prepare();
    for (unsigned i = 0; i < count; i++)
        if (i >= fds.count || !taker.take(packet_take_fd(&fds, i), &batch[i]))
            self_count(connections_dropped);
    packet_close_fds(&fds);
    atomic_fetch_add(&self.seat->arrivals, count);
    return true;
}

static void inbox_ready(uv_poll_t *poll, int status, int events) {
    loop_wake();
    for (int i = 0; i < BATCHES_PER_TURN; i++)
        if (!inbox_take_batch() || !inbox_waiting()) break;
}

void inbox_drain(void) {
    while (inbox >= 0 && inbox_waiting() && inbox_take_batch()) continue;
}

void inbox_start(int socket, inbox_taker chosen) {
    taker = chosen;
    inbox = socket;
    descriptor_limit = getdtablesize();
    MUST(uv_poll_init(loop_uv(), &inbox_poll, inbox) == 0);

    /* The reserve is for what modules open later. */
    int room = descriptor_limit > MOST_COUNTED ? descriptor_limit - MOST_RESERVE
                                               : (int)fd_count_free(MOST_COUNTED);
    int reserve = MIN(MAX(descriptor_limit / 32, LEAST_RESERVE), MOST_RESERVE);
    capacity = (uint32_t)MAX(room - reserve, 1);
    if (taker.most) capacity = (uint32_t)MIN(capacity, taker.most);
    shortage_timer.fire = inbox_resume;
    inbox_resume(NULL);
}
