/* Responses whose body a handler writes over time. */
#pragma once

#include <ferry.h>

/* The `write` hook of "http": frames what the handlers behind it write. */
int stream_write(ferry_ctx *http, ferry_msg *msg);

/* Registers "http-events", the handler behind ferry_http_events. */
int events_register(ferry_module *m);
