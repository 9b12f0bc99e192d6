/* The access log. */
#pragma once

#include "worker/protocols/http/exchange.h"

/* Writes the line for a response that has ended, whole or not. */
void access_log(const exchange *x);
