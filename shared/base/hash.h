/* A fast keyed hash of bytes. With a secret key, outsiders cannot choose inputs that collide: both
 * factors of every product are masked by the key, and by different parts of it, so no input can
 * zero a factor or exchange the two. It is no MAC: a hash must never be shown to a client. */
#pragma once

#include <ferry.h>
#include <string.h>

typedef struct hash_key {
    uint64_t word[3];
} hash_key;

static inline uint64_t hash_fold(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_load(const char *at, size_t width) {
    uint64_t word = 0;
    memcpy(&word, at, width);
    return word;
}

static inline uint64_t hash_bytes(const hash_key *key, ferry_str bytes) {
    const char *at = bytes.ptr;
    size_t left = bytes.len;
    uint64_t state = hash_fold(key->word[0] ^ left, key->word[2]), first = 0, last = 0;
    for (; left > 16; at += 16, left -= 16)
        state = hash_fold(hash_load(at, 8) ^ key->word[1], hash_load(at + 8, 8) ^ state);
    if (left >= 8) {
        first = hash_load(at, 8);
        last = hash_load(at + left - 8, 8);
    } else if (left >= 4) {
        first = hash_load(at, 4);
        last = hash_load(at + left - 4, 4);
    } else if (left) {
        first = hash_load(at, 1) | hash_load(at + left / 2, 1) << 8;
        last = hash_load(at + left - 1, 1);
    }
    return hash_fold(hash_fold(first ^ key->word[1], last ^ state), key->word[2]);
}
