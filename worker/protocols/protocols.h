/* The handlers and pipelines that come with ferry. They register as any module does. */
#pragma once

#include <ferry.h>

#define PROXY_HEADER_HANDLER "proxy-header"

int protocols_register(ferry_module *m);

int framing_register(ferry_module *m);
int proxy_header_register(ferry_module *m);
int rpc_register(ferry_module *m);
int rpc_client_register(ferry_module *m);
int http_register(ferry_module *m);
int websocket_register(ferry_module *m);
