/* Numbered records whose every byte can be checked, in memory that a child shares. */
#pragma once

#include "shared/bus/stream.h"
#include "tests/unit/support.h"

#include <sys/mman.h>

static inline void *memory_new(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static inline stream stream_new(size_t size, size_t largest_payload) {
    size_t overhang = stream_overhang_for(largest_payload);
    return (stream){memory_new(size + overhang), size, overhang};
}

static inline record numbered_record(uint64_t number, size_t length) {
    return (record){RECORD_PUBLISH,
                    (int)length,
                    number,
                    ~number,
                    FERRY_STR("name"),
                    FERRY_STR("key"),
                    repeated((char)number, length)};
}

/* Returns the next position. */
static inline uint64_t numbered_read(stream s, uint64_t position, uint64_t number) {
    record r;
    uint64_t next = stream_read(s, position, &r);
    REQUIRE(next && r.type == RECORD_PUBLISH && r.target == number && r.token == ~number);
    REQUIRE(text_equal(r.name, FERRY_STR("name")) && text_equal(r.key, FERRY_STR("key")));
    REQUIRE(text_equal(r.payload, repeated((char)number, (size_t)r.code)));
    return next;
}
