/* Queues the far ends of plaintext streams, and sends them in batches at the end of a turn. */
#include "worker/tls/handoff.h"

#include "shared/base/buffer.h"
#include "worker/loop/turn.h"
#include "worker/loop/wheel.h"

#include <sys/param.h>
#include <unistd.h>

/* Polling would not do: a socket looks writable while too many descriptors are in flight. */
enum { RETRY_MS = 10 };

static channel *master;
static int inbox;
static buffer arrivals, sockets; /* arrays, in step */

static void flush_follows(timer *t) {
}

static timer retry = {.fire = flush_follows};

void handoff_start(channel *to_master, int socket) {
    master = to_master;
    inbox = socket;
}

void handoff_add(int socket, const arrival *a) {
    MUST(buffer_append(&arrivals, a, sizeof *a) == 0);
    MUST(buffer_append(&sockets, &socket, sizeof socket) == 0);
}

static unsigned waiting_count(void) {
    return (unsigned)(buffer_length(&sockets) / sizeof(int));
}

static const int *waiting_sockets(void) {
    return (const int *)buffer_bytes(&sockets).ptr;
}

static void waiting_drop(unsigned count) {
    for (unsigned i = 0; i < count; i++) close(waiting_sockets()[i]);
    buffer_consume(&sockets, count * sizeof(int));
    buffer_consume(&arrivals, count * sizeof(arrival));
}

void handoff_flush(void) {
    while (waiting_count() && !timer_running(&retry)) {
        unsigned count = MIN(waiting_count(), ARRIVAL_BATCH);
        ferry_str batch = {buffer_bytes(&arrivals).ptr, count * sizeof(arrival)};
        if (packet_send(inbox, batch, waiting_sockets(), count)) {
            timer_start(&retry, turn_time + RETRY_MS);
        } else {
            waiting_drop(count);
            channel_send(master, MESSAGE_PLAINTEXT, NULL, NULL, 0);
        }
    }
}

void handoff_drop_all(void) {
    waiting_drop(waiting_count());
}
