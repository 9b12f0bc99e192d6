/* Writes MessagePack-RPC notifications. */
#pragma once

#include <ferry.h>

int notification_put(ferry_out *out, const char *method, const ferry_out *args);

/* The `encode` hook: a topic's message is [2, topic, [values...]]. */
int notification_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg);
