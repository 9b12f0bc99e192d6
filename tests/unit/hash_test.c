/* Keys that are chosen to collide spread like any others, whatever the secret. Topics, actors,
 * routes and the table all find their keys through this one hash. */
#include "shared/base/map.h"
#include "tests/unit/support.h"

enum { BITS = 12, KEYS = 1 << BITS, KEY_BYTES = 16 * BITS, SECRETS = 16 };

/* Linear probing at half load takes 1.5 probes for a random key. */
#define MOST_PROBES 1.8

typedef uint64_t words[KEY_BYTES / 8];

/* Each makes key number `n` out of a random one, and returns its length. */
typedef size_t family(words key, unsigned n);

static size_t counted(words key, unsigned n) {
    key[0] = n;
    return 8;
}

static size_t counted_in_the_top_bits(words key, unsigned n) {
    key[0] = (uint64_t)(n % 64) << 58;
    key[1] = (uint64_t)(n / 64) << 58;
    return 16;
}

static size_t decimal(words key, unsigned n) {
    return (size_t)snprintf((char *)key, KEY_BYTES, "%u", n);
}

static size_t zeros_of_every_length(words key, unsigned n) {
    memset(key, 0, KEY_BYTES);
    key[0] = n / 128;
    return 1 + n % 128;
}

/* A zero factor would erase what is multiplied by it, and all that came before. */
static size_t followed_by_zeros(words key, unsigned n) {
    memset(key, 0, KEY_BYTES);
    key[1] = n;
    return KEY_BYTES;
}

/* The rest change block `i` if bit `i` of the number is set, in a way that a product may hide. */
static size_t blocks_change(words key, unsigned n, void (*change)(uint64_t *pair)) {
    for (size_t i = 0; i < BITS; i++)
        if (n >> i & 1) change(key + 2 * i);
    return KEY_BYTES;
}

static void swap(uint64_t *pair) {
    uint64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

static void invert(uint64_t *pair) {
    pair[0] = ~pair[0];
    pair[1] = ~pair[1];
}

static void flip_top_bits(uint64_t *pair) {
    pair[0] ^= UINT64_C(1) << 63;
    pair[1] ^= UINT64_C(1) << 63;
}

static size_t swapped(words key, unsigned n) {
    return blocks_change(key, n, swap);
}

static size_t inverted(words key, unsigned n) {
    return blocks_change(key, n, invert);
}

static size_t flipped(words key, unsigned n) {
    return blocks_change(key, n, flip_top_bits);
}

static family *const families[] = {counted,           counted_in_the_top_bits,
                                   decimal,           zeros_of_every_length,
                                   followed_by_zeros, swapped,
                                   inverted,          flipped};

static double mean_probes(const map *m) {
    size_t probes = 0;
    for (uint32_t at = 0; at <= m->mask; at++)
        if (m->slots[at].value) probes += 1 + ((at - m->slots[at].hash) & m->mask);
    return (double)probes / m->count;
}

TEST_EACH(chosen_keys_spread_like_random_ones, COUNT_OF(families)) {
    static words keys[KEYS];
    random_seed(_i);
    for (int round = 0; round < SECRETS; round++) {
        map_secret = (hash_key){{random_bits(), random_bits(), random_bits()}};
        words base;
        for (size_t i = 0; i < COUNT_OF(base); i++) base[i] = random_bits();
        map m = {0};
        for (unsigned n = 0; n < KEYS; n++) {
            size_t length = families[_i](memcpy(keys[n], base, sizeof base), n);
            map_put(&m, (ferry_str){(const char *)keys[n], length}, &m);
        }
        ck_assert_uint_eq(m.count, KEYS);
        ck_assert_double_lt(mean_probes(&m), MOST_PROBES);
        map_fini(&m);
    }
}
END_TEST
