/* Descriptors: lists of them, their fate at exec, and how many more there is room for. */
#pragma once

#include <ferry.h>

typedef struct fd_list {
    int *fd;
    size_t count;
} fd_list;

int fd_list_pack(fd_list fds, ferry_out *out);
fd_list fd_list_unpack(ferry_in *in);
void fd_list_close(fd_list *fds);

/* These ignore a negative descriptor. */
void fd_set_inherited(int fd, bool inherited);
void fd_close(int *fd); /* errno is kept */

/* For a file. Returns 0, or -1 and errno. */
int fd_write_all(int fd, ferry_str bytes);

/* Counts this process's free descriptors, and stops once there are `enough`. Ask before receiving
 * some: the kernel closes those that do not fit. */
unsigned fd_count_free(unsigned enough);
