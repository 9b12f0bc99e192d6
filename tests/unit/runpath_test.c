/* Reading the run path of real shared objects, whole, cut and damaged. */
#include "master/supervise/runpath.h"
#include "tests/unit/support.h"

static char image[1 << 20];

static size_t load(const char *path) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t length = fread(image, 1, sizeof image, file);
    REQUIRE(feof(file) && !fclose(file));
    return length;
}

/* Reads a copy of the exact size, so that an overrun shows. */
static int collect(size_t length, size_t damage) {
    char *copy = memcpy(must_alloc(length), image, length), *folders = must_format("/earlier");
    while (damage--)
        copy[random_below(2) ? random_below(700) : random_below(length)] = (char)random_bits();
    int result = runpath_collect((ferry_str){copy, length}, "/srv/app/x.so", &folders);
    trace_text[0] = 0;
    trace("%s", folders);
    free(folders);
    free(copy);
    return result;
}

TEST_EACH(folders_under_origin_are_expanded_for_both_tags, 2) {
    ck_assert_int_eq(collect(load(_i ? WITH_RPATH : WITH_RUNPATH), 0), 0);
    ASSERT_TRACE("/earlier:/srv/app/lib:/srv/app");
}

TEST(a_file_that_is_still_being_written_is_refused) {
    size_t length = load(WITH_RUNPATH);
    for (size_t cut = 0; cut < length; cut += cut < 1000 || length - cut < 200 ? 1 : 97)
        REQUIRE(collect(cut, 0) == FERRY_EINVAL);
}

TEST(damage_is_refused_or_harmless) {
    size_t length = load(WITH_RUNPATH), refused = 0;
    random_seed(0);
    for (int round = 0; round < 5000; round++) {
        refused += collect(length, 8) != 0;
        REQUIRE(!strncmp(trace_text, "/earlier", 8));
    }
    ck_assert(refused > 0 && refused < 5000);
}
