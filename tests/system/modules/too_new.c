/* A module built for an ABI that this server does not know. */
#include <ferry.h>

const uint32_t ferry_module_abi = FERRY_ABI + 41;

int ferry_module_init(ferry_module *m) {
    return 0;
}
