/* Whom the workers run as. The master stays root, so that a reload can still bind a low port, read
 * a key and reopen the log; it never runs a module's code. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/problem.h"

/* Looks up "NAME" or "NAME:GROUP". `identity` stays empty if `user` is NULL, or if this
 * process is not root. */
int identity_resolve(const char *user, buffer *identity, problem *p);

/* Fails if workers would not run as `user`. */
int identity_check_rights(const char *user, problem *p);

/* For good, between fork and exec: the exec makes the process dumpable again, and the worker asks
 * for its parent's death signal only after it. Returns 0, or -1 and errno. */
int identity_assume(const buffer *identity);
