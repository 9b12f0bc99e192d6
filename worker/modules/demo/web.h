/* The demo's HTTP routes and WebSockets. */
#pragma once

#include <ferry.h>

int web_register(ferry_module *m);
