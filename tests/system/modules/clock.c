/* For LD_PRELOAD: puts the monotonic clock ahead by the hours in the one byte of $CLOCK_AHEAD. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic uint8_t *hours_ahead;

__attribute__((constructor)) static void clock_attach(void) {
    const char *path = getenv("CLOCK_AHEAD");
    int file = path ? open(path, O_RDONLY) : -1;
    hours_ahead = mmap(NULL, sizeof *hours_ahead, PROT_READ, MAP_SHARED, file, 0);
    if (hours_ahead == MAP_FAILED) abort();
    close(file);
}

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (hours_ahead && (clock_id == CLOCK_MONOTONIC || clock_id == CLOCK_MONOTONIC_COARSE))
        tp->tv_sec += 3600L * *hours_ahead;
    return result;
}
