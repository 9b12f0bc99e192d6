/* Sealed anonymous files, which only the processes that hold a descriptor can reach. */
#pragma once

#include <ferry.h>

/* These return a descriptor, or -1 and errno. */
int memfd_zeroed(const char *name, size_t size); /* writable, and of a size that never changes */
int memfd_constant(const char *name, ferry_str bytes); /* never changes at all */

/* 0 unless the file's size is sealed. */
size_t memfd_size(int fd);

/* Maps all of a zeroed memfd for writing, if its size is `size`. NULL and errno otherwise. */
void *memfd_map(int fd, size_t size);

/* Maps all of a constant memfd. The pointer is NULL on failure. */
ferry_str memfd_view(int fd);
void memfd_unview(ferry_str view);
