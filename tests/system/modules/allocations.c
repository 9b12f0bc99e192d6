/* For LD_PRELOAD: counts each process's heap allocations in the file $ALLOCATIONS/PID. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Atomic uint64_t early, *count = &early;

__attribute__((constructor)) static void count_publish(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", getenv("ALLOCATIONS"), getpid());
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *count)) abort();
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

void *malloc(size_t size) {
    ++*count;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    ++*count;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    ++*count;
    return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    ++*count;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = aligned_alloc(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
