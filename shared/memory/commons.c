/* Lays out the server's memory. The bus comes last, and its overhang is the rest of the file. */
#include "shared/memory/commons.h"

#include "shared/memory/memfd.h"
#include "shared/memory/segment.h"

#include <sys/mman.h>
#include <sys/param.h>

enum { ALIGNMENT = 1 << 16 };

typedef struct layout {
    size_t handles, table, records, overhang;
} layout;

static layout commons_plan(const config *c) {
    layout at = {.handles = sizeof(bus_memory)};
    at.table = roundup(at.handles + sizeof(handles_memory) + c->max_handles * sizeof(uint64_t),
                       (size_t)ALIGNMENT);
    at.records = roundup(at.table + table_size(c), (size_t)ALIGNMENT);
    at.overhang = at.records + power_of_two_from(c->bus_size);
    return at;
}

int commons_create(const config *c) {
    return memfd_zeroed("ferry-commons",
                        commons_plan(c).overhang + stream_overhang_for(segment_largest_payload(c)));
}

int commons_map(commons *shared, const config *c, int fd) {
    layout at = commons_plan(c);
    size_t size = memfd_size(fd);
    char *memory = size > at.overhang ? memfd_map(fd, size) : NULL;
    if (!memory) return -1;
    *shared = (commons){
        .bus = (bus_memory *)memory,
        .size = size,
        .handles = {(handles_memory *)(memory + at.handles), (uint32_t)c->max_handles},
        .records = {memory + at.records, at.overhang - at.records, size - at.overhang},
    };
    table_attach(&shared->table, memory + at.table, c);
    return 0;
}

void commons_unmap(commons *shared) {
    if (shared->bus) munmap(shared->bus, shared->size);
    shared->bus = NULL;
}
