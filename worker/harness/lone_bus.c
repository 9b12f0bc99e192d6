/* The router, run in the harness's process for its one worker. */
#include "shared/bus/router.h"
#include "worker/harness/harness.h"

#include <unistd.h>

static party lone;

static party *lone_place(const party *sender, bool *later) {
    return &lone;
}

static size_t lone_readers(uint32_t *ids) {
    if (ids) *ids = lone.id;
    return 1;
}

static uint64_t lone_slowest(uint64_t floor, uint64_t tail, bool even_if_stalled) {
    return self.seat->bus_needs;
}

static void lone_refused(void) {
    self_count(bus_refused);
}

static void lone_pump(void) {
    outbox box = segment_outbox(&self.segment, self.index);
    MUST(router_take(&lone, box, true) == TAKE_ALL);
    router_publish();
    box.memory->head = lone.head;
    box.memory->taken = box.memory->on_bus = lone.taken;
    self.commons.bus->wants_room = router_is_blocked();
}

static void lone_wait(bool (*done)(void)) {
    while (!done()) lone_pump();
}

const courier lone_courier = {lone_pump, lone_wait};

void lone_bus_start(void) {
    static const router_host host = {.place = lone_place,
                                     .readers = lone_readers,
                                     .slowest = lone_slowest,
                                     .refused = lone_refused};
    int memory = commons_create(self.config);
    MUST(memory >= 0 && commons_map(&self.commons, self.config, memory) == 0);
    close(memory);
    lone = (party){.id = self.id = FIRST_OWNER, .reads_bus = true};
    router_start(&self.commons, &host);
}

void lone_bus_stop(void) {
    router_stop();
    commons_unmap(&self.commons);
}
