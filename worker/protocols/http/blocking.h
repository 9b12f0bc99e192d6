/* Routes that run in a task worker. */
#pragma once

#include "worker/protocols/http/exchange.h"

/* The client's address, for an exchange in a task worker. */
const char *blocking_peer(const exchange *x);
