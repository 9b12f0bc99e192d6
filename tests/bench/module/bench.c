/* The module's entry, and the payloads that it makes. */
#include "bench.h"

static char pieces[PIECE_COUNT * PIECE_SIZE];

ferry_str piece_get(uint64_t number) {
    return (ferry_str){pieces + number % PIECE_COUNT * PIECE_SIZE, PIECE_SIZE};
}

FERRY_MODULE(m) {
    for (size_t i = 0; i < sizeof pieces; i++) pieces[i] = (char)(i % 257);
    tasks_register(m);
    calls_register(m);
    futures_register(m);
    messages_register(m);
    routes_register(m);
    return pipelines_register(m);
}
