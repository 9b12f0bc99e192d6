/* The certificates and keys of a snapshot. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/config/config.h"

/* Reads the files of every TLS listener into `into`, in the form that site_new takes, and then
 * any `outbound_ca`. Fails unless they can be used. */
int credentials_gather(const config *c, buffer *into, problem *p);
