/* Reads the files that a configuration names, and the configuration itself. */
#pragma once

#include "shared/base/buffer.h"

/* Fills an empty buffer with a whole file, or stops soon after `most` bytes. Returns NULL, or why
 * it cannot. */
const char *disk_read(const char *path, size_t most, buffer *content);
