/* RPC methods that log on request. */
#include "testing.h"

/* say(label, count, width) logs "LABEL 1" to "LABEL COUNT", each padded with that many dots. */
static int noisy_say(ferry_call *call) {
    char dots[2048];
    memset(dots, '.', sizeof dots);
    ferry_str label = ferry_get_str(ferry_args(call));
    uint32_t count = ferry_get_u32(ferry_args(call));
    int width = ferry_get_i32(ferry_args(call));
    if (ferry_end(ferry_args(call)) || width < 0 || width > (int)sizeof dots) return FERRY_EARGS;
    for (uint32_t i = 1; i <= count; i++)
        ferry_log(FERRY_INFO, "%.*s %u %.*s", (int)label.len, label.ptr, i, width, dots);
    return 0;
}

static int noisy_wait(ferry_call *call) {
    gate_wait(ferry_get_str(ferry_args(call)));
    ferry_log(FERRY_INFO, "past the gate");
    return 0;
}

static void noisy_stop(ferry_role role, void *arg) {
    ferry_log(FERRY_INFO, "goodbye");
}

FERRY_MODULE(m) {
    ferry_on_stop(m, noisy_stop, NULL);
    ferry_method(m, "say", noisy_say, NULL);
    ferry_blocking_method(m, "task_say", noisy_say, NULL);
    return ferry_blocking_method(m, "task_wait", noisy_wait, NULL);
}
