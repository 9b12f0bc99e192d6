/* The smallest RPC module. It must always compile and run exactly as it is. */
#include <ferry.h>

static int add(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    int64_t a = ferry_get_i32(args), b = ferry_get_i32(args);
    if (ferry_end(args)) return FERRY_EARGS;
    return ferry_put_int(ferry_reply(call), a + b);
}

FERRY_MODULE(m) {
    ferry_blocking_method(m, "slow_sum", add, NULL); /* the same code, run in a task worker */
    return ferry_method(m, "sum", add, NULL);
}
