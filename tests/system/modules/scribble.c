/* A module with a wild pointer: it writes over the server's shared memory. */
#include <ferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct damage {
    ferry_str region, style;
    uint64_t random;
    uint32_t one_in;
} damage;

static uint64_t random_next(damage *d) {
    d->random ^= d->random << 13;
    d->random ^= d->random >> 7;
    return d->random ^= d->random << 17;
}

static uint64_t word_spoil(damage *d, uint64_t word) {
    if (ferry_str_equal(d->style, FERRY_STR("zeros"))) return 0;
    if (ferry_str_equal(d->style, FERRY_STR("ones"))) return UINT64_MAX;
    if (ferry_str_equal(d->style, FERRY_STR("near"))) return word + random_next(d) % 129 - 64;
    return random_next(d);
}

/* Only pages that are in use, so that the gigabytes which are not take no memory. */
static uint64_t mapping_spoil(damage *d, char *from, size_t size) {
    size_t page = (size_t)getpagesize(), pages = size / page;
    unsigned char *present = malloc(pages);
    uint64_t spoiled = 0;
    if (!present || mincore(from, size, present)) abort();
    for (size_t i = 0; i < pages; i++) {
        volatile uint64_t *words = (uint64_t *)(from + i * page);
        for (size_t j = 0; (present[i] & 1) && j < page / sizeof *words; j++)
            if (random_next(d) % d->one_in == 0) words[j] = word_spoil(d, words[j]), spoiled++;
    }
    free(present);
    return spoiled;
}

static uint64_t memory_spoil(damage *d) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) abort();
    uint64_t spoiled = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *from, *to;
        if (strstr(line, " rw-s ") && memmem(line, strlen(line), d->region.ptr, d->region.len) &&
            sscanf(line, "%p-%p", (void **)&from, (void **)&to) == 2)
            spoiled += mapping_spoil(d, from, (size_t)(to - from));
    }
    fclose(maps);
    return spoiled;
}

/* scribble(region, style, one_in, passes, seed) */
static int scribble(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    damage d = {.region = ferry_get_str(args)};
    d.style = ferry_get_str(args);
    d.one_in = ferry_get_u32(args);
    uint32_t passes = ferry_get_u32(args);
    d.random = ferry_get_u64(args) | 1;
    if (ferry_end(args)) return FERRY_EARGS;
    uint64_t spoiled = 0;
    for (; passes; passes--) spoiled += memory_spoil(&d);
    ferry_log(FERRY_INFO, "scribbled on %llu words", (unsigned long long)spoiled);
    return 0;
}

FERRY_MODULE(m) {
    return ferry_method(m, "scribble", scribble, NULL);
}
