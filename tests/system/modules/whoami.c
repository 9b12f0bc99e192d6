/* Tells a client the address that modules see for it. */
#include <ferry.h>

static int whoami(ferry_call *call) {
    return ferry_put_str(ferry_reply(call), ferry_cstr(ferry_peer_address(ferry_call_ctx(call))));
}

FERRY_MODULE(m) {
    return ferry_method(m, "whoami", whoami, NULL);
}
