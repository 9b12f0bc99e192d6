/* What ferry_tls_info tells about a session: pairs of C strings, a name and a value, and then an
 * empty name. */
#pragma once

#include "shared/base/buffer.h"

struct ssl_st;

/* Appends to `into`. Returns 0, or a failure if memory is short. */
int details_write(struct ssl_st *ssl, buffer *into);

size_t details_length(const char *details);

/* NULL if there is no such name. */
const char *details_find(const char *details, const char *name);
