/* Tells a stream's passing trouble from its end. */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* Whether a send or receive that failed with this errno may simply be made again later. */
static inline bool shortage_passes(int cause) {
    return cause == EAGAIN || cause == EINTR || cause == ENOBUFS || cause == ENOMEM;
}
