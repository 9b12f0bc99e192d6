/* The header of the PROXY protocol, in which a load balancer names the client that it speaks for.
 */
#pragma once

#include "shared/ipc/arrival.h"

#include <ferry.h>

#define PROXY_HEADER_REFUSAL "expected a PROXY protocol header, and got something else"

/* Returns the length of the header of version 1 or 2 that starts the bytes, 0 if they may yet
 * become one, or FERRY_EPROTOCOL. `client` changes only if the header is whole and names one. */
ptrdiff_t proxy_header_read(ferry_str bytes, peer *client);
