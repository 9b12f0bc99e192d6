/* The handlers and pipelines that come with ferry. */
#include "worker/protocols/protocols.h"

int protocols_register(ferry_module *m) {
    framing_register(m);
    proxy_header_register(m);
    http_register(m);
    websocket_register(m);
    rpc_client_register(m);
    return rpc_register(m);
}
