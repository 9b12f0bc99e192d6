/* Where this process writes its log: stderr, unless it is told otherwise. */
#pragma once

#include <ferry.h>

/* Keeps writes to stderr from blocking, here and in the processes that inherit it. */
void sink_unblock_stderr(void);

/* Gives a pipe room for a burst. Harmless for anything else. */
void sink_widen(int fd);

/* Writes to `fd` from now on. Once nobody reads it, lines go to stderr. */
void sink_use(int fd);

/* Returns how many bytes were taken. At most PIPE_BUF bytes at a time stay in one piece. */
size_t sink_write(ferry_str lines);

/* The process is about to end, so its lines may wait longer for a reader. */
void sink_linger(void);
