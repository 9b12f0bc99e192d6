/* The router, fed by workers that put anything in their outboxes. Whatever they do, the bus holds
 * only sound records, and their deaths leave no handle behind.
 *
 * Each word of the input is one record: its sender, type, target, token, code, name, key and
 * payload, a byte each, and then pairs of an offset and a byte that damage it. */
#include "shared/bus/router.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>

enum { PARTIES = 3, READERS = 2, KNOWN = 8, OUTBOX_SIZE = 256, OVERHANG = 4096, HEADER = 32 };

static commons shared;
static party parties[PARTIES];
static outbox boxes[PARTIES];
static uint32_t next_id;
static uint64_t position;

/* What the bus has lately said, for later records to quote. */
static uint64_t targets[KNOWN], tokens[KNOWN];
static size_t heard;

static party *host_place(const party *sender, bool *later) {
    return &parties[heard % READERS];
}

static size_t host_readers(uint32_t *ids) {
    for (size_t i = 0; ids && i < READERS; i++) ids[i] = parties[i].id;
    return READERS;
}

static uint64_t host_slowest(uint64_t floor, uint64_t tail, bool even_if_stalled) {
    return position;
}

static void host_reply(uint32_t id, const record *r) {
    MUST(r->type == RECORD_REPLY);
}

static party *host_find(uint32_t id) {
    for (size_t i = 0; i < PARTIES; i++)
        if (parties[i].id == id) return &parties[i];
    return NULL;
}

static void host_refused(void) {
}

static void bus_read_all(void) {
    router_publish();
    while (position != shared.bus->tail) {
        record r;
        position = stream_read(shared.records, position, &r);
        MUST(position && position <= shared.bus->tail);
        MUST(r.type <= RECORD_GONE || r.type == RECORD_CREATE || r.type == RECORD_RESYNC);
        targets[heard % KNOWN] = r.target;
        tokens[heard++ % KNOWN] = r.token;
    }
}

static void party_start(size_t index) {
    parties[index] = (party){.id = next_id++, .reads_bus = index < READERS};
    boxes[index].memory->tail = 0;
}

static void party_end(size_t index) {
    uint32_t id = parties[index].id;
    router_party_gone(&parties[index]);
    MUST(!handles_next_of(shared.handles, id, &(uint32_t){0}));
    party_start(index);
}

static uint64_t floor_as_needed(uint64_t needed) {
    return needed;
}

static record record_from(ferry_str *word) {
    static const char names[] = "a\0b\0cdefghijklmn";
    record r = {.type = (record_type)(input_byte(word) % 16)};
    r.target = targets[input_byte(word) % KNOWN];
    uint8_t token = input_byte(word) % (2 * KNOWN);
    r.token = token < KNOWN ? token : tokens[token - KNOWN];
    r.code = input_byte(word) % 4;
    r.name = (ferry_str){names, input_byte(word) % 16};
    r.key = (ferry_str){names, input_byte(word) % 16};
    r.payload = (ferry_str){names, input_byte(word) % 16};
    return r;
}

static void word_send(ferry_str word) {
    size_t index = input_byte(&word) % PARTIES;
    outbox box = boxes[index];
    char *header = box.records.memory + box.memory->tail % OUTBOX_SIZE;
    stream_writer writer = {box.records, box.memory->tail, .raise_floor = floor_as_needed};
    record r = record_from(&word);
    MUST(stream_put(&writer, &r) == 0);
    box.memory->tail = writer.tail;
    bool sound = !word.len;
    while (word.len) {
        size_t at = input_byte(&word) % HEADER;
        header[at] = (char)input_byte(&word);
    }
    if (router_take(&parties[index], box, true) == TAKE_DAMAGED) {
        MUST(!sound);
        party_end(index);
    }
    bus_read_all();
}

static void shared_start(void) {
    config *c = config_new();
    c->bus_size = 1 << 16;
    c->max_handles = 16;
    c->table_capacity = 1;
    int memory = commons_create(c);
    MUST(memory >= 0 && commons_map(&shared, c, memory) == 0);
    close(memory);
    config_free(c);
}

void fuzz_bus(ferry_str input) {
    static const router_host host = {host_place, host_readers, host_slowest,
                                     host_reply, host_find,    host_refused};
    shared_start();
    router_start(&shared, &host);
    next_id = FIRST_OWNER;
    position = heard = 0;
    for (size_t i = 0; i < PARTIES; i++) {
        boxes[i].memory = aligned_alloc(alignof(outbox_memory), sizeof(outbox_memory));
        MUST(boxes[i].memory);
        boxes[i].records = (stream){must_alloc(OUTBOX_SIZE + OVERHANG), OUTBOX_SIZE, OVERHANG};
        party_start(i);
    }
    memset(tokens, 0, sizeof tokens);
    for (size_t i = 0; i < KNOWN; i++)
        targets[i] = handles_take(shared.handles, parties[i % READERS].id);

    while (input.len) word_send(input_word(&input));

    for (size_t i = 0; i < PARTIES; i++) {
        party_end(i);
        bus_read_all();
        free(boxes[i].memory);
        free(boxes[i].records.memory);
    }
    router_stop();
    commons_unmap(&shared);
}
