/* RPC methods that show what a module sees, and that misbehave on request. */
#include "testing.h"

#include <sys/socket.h>
#include <sys/wait.h>

#ifndef BUILD_TAG
#define BUILD_TAG "plain"
#endif

static const char *tag, *host, *second_topic;
static int64_t size;
static bool loud;

static int probe_tag(ferry_call *call) {
    return ferry_put_str(ferry_reply(call), ferry_cstr(tag));
}

static int probe_generation(ferry_call *call) {
    return ferry_put_uint(ferry_reply(call), ferry_generation());
}

static int probe_settings(ferry_call *call) {
    ferry_out *out = ferry_reply(call);
    ferry_put_array(out, 4);
    ferry_put_str(out, ferry_cstr(host));
    ferry_put_str(out, ferry_cstr(second_topic));
    ferry_put_int(out, size);
    return ferry_put_bool(out, loud);
}

static int probe_peer(ferry_call *call) {
    ferry_out *out = ferry_reply(call);
    ferry_put_array(out, 2);
    ferry_put_str(out, ferry_cstr(ferry_peer_address(ferry_call_ctx(call))));
    return ferry_put_uint(out, ferry_peer_port(ferry_call_ctx(call)));
}

/* push(method, x) sends the notification [2, method, [x]]. */
static int probe_push(ferry_call *call) {
    char method[64];
    ferry_str name = ferry_get_str(ferry_args(call));
    snprintf(method, sizeof method, "%.*s", (int)name.len, name.ptr);
    ferry_out *args = ferry_pack();
    ferry_copy(args, ferry_args(call));
    return ferry_notify(ferry_call_ctx(call), method, args);
}

static int probe_log(ferry_call *call) {
    ferry_log_str(FERRY_WARN, ferry_get_str(ferry_args(call)));
    return 0;
}

static int probe_fault(ferry_call *call) {
    int code = fault_raise(ferry_get_str(ferry_args(call)));
    return code ? ferry_fail(call, code, "as asked") : 0;
}

__attribute__((noinline)) static int stack_descend(volatile const char *above, uint64_t depth) {
    volatile char frame[512] = {*above};
    return depth ? stack_descend(frame, depth - 1) + frame[0] : 0;
}

static int probe_overflow(ferry_call *call) {
    return stack_descend("", UINT32_MAX);
}

/* Makes the worker that many bytes larger, for good. */
static int probe_hog(ferry_call *call) {
    static void **hoard;
    size_t bytes = ferry_get_u32(ferry_args(call));
    void **block = malloc(bytes);
    if (!block) return FERRY_ENOMEM;
    memset(block, 1, bytes);
    *block = hoard;
    hoard = block;
    return 0;
}

static int probe_leak(ferry_call *call) {
    return socket(AF_INET, SOCK_STREAM, 0) < 0 ? FERRY_EIO : 0;
}

/* orphan(gate, code) leaves a grandchild that waits at the gate and exits with that code. */
static int probe_orphan(ferry_call *call) {
    ferry_str gate = ferry_get_str(ferry_args(call));
    int code = ferry_get_i32(ferry_args(call));
    pid_t child = fork();
    if (child) return waitpid(child, NULL, 0) == child ? 0 : FERRY_EIO;
    if (fork() == 0) gate_wait(gate);
    _exit(code);
}

FERRY_MODULE(m) {
    tag = ferry_setting(m, "tag", BUILD_TAG);
    host = ferry_setting(m, "db.host", "nowhere");
    second_topic = ferry_setting(m, "topics.1", "none");
    size = ferry_setting_int(m, "size", -1);
    loud = ferry_setting_bool(m, "loud", false);
    ferry_method(m, "tag", probe_tag, NULL);
    ferry_blocking_method(m, "task_tag", probe_tag, NULL);
    ferry_method(m, "generation", probe_generation, NULL);
    ferry_method(m, "settings", probe_settings, NULL);
    ferry_method(m, "peer", probe_peer, NULL);
    ferry_method(m, "push", probe_push, NULL);
    ferry_method(m, "log", probe_log, NULL);
    ferry_method(m, "fault", probe_fault, NULL);
    ferry_blocking_method(m, "task_fault", probe_fault, NULL);
    ferry_method(m, "overflow", probe_overflow, NULL);
    ferry_method(m, "leak", probe_leak, NULL);
    ferry_method(m, "hog", probe_hog, NULL);
    ferry_blocking_method(m, "task_hog", probe_hog, NULL);
    return ferry_blocking_method(m, "orphan", probe_orphan, NULL);
}
