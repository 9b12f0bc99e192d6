/* Handles, topics and broadcasts over RPC. Most methods have a twin, "far_NAME", in a task worker.
 */
#include "bus_testing.h"

static int handle(ferry_call *call) {
    return ferry_put_uint(ferry_reply(call), ferry_handle_of(ferry_call_ctx(call)));
}

static int alive(ferry_call *call) {
    return ferry_put_bool(ferry_reply(call),
                          ferry_handle_is_alive(ferry_get_u64(ferry_args(call))));
}

static int note(ferry_call *call) {
    ferry_handle to = ferry_get_u64(ferry_args(call));
    return ferry_send_notification(to, "note", rest_of(ferry_args(call)));
}

static int dismiss(ferry_call *call) {
    ferry_handle to = ferry_get_u64(ferry_args(call));
    ferry_send_notification(to, "bye", NULL);
    return ferry_send_close(to);
}

static int ask(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    ferry_handle to = ferry_get_u64(args);
    name task = name_read(args);
    return ferry_await(call, ferry_ask(to, task.text, rest_of(args)), NULL, NULL);
}

static int broadcast(ferry_call *call) {
    name task = name_read(ferry_args(call));
    return ferry_await(call, ferry_broadcast(task.text, rest_of(ferry_args(call))), NULL, NULL);
}

static int publish(ferry_call *call) {
    ferry_str topic = ferry_get_str(ferry_args(call));
    return ferry_publish(topic, rest_of(ferry_args(call)));
}

static int publish_to_others(ferry_call *call) {
    ferry_str topic = ferry_get_str(ferry_args(call));
    return ferry_publish_except(topic, rest_of(ferry_args(call)),
                                ferry_handle_of(ferry_call_ctx(call)));
}

static int unsubscribe(ferry_call *call) {
    ferry_unsubscribe(ferry_call_ctx(call), ferry_get_str(ferry_args(call)));
    return 0;
}

static int send_to_handle(const void *to, const ferry_out *values) {
    return ferry_send_notification(*(const ferry_handle *)to, "note", values);
}

static int send_to_topic(const void *to, const ferry_out *values) {
    return ferry_publish(*(const ferry_str *)to, values);
}

static int stream(ferry_call *call) {
    ferry_in *args = ferry_args(call);
    if (ferry_peek(args) == FERRY_INT)
        return stream_run(call, send_to_handle, &(ferry_handle){ferry_get_u64(args)});
    ferry_str topic = ferry_get_str(args);
    return stream_run(call, send_to_topic, &topic);
}

/* Subscribes a handler that checks numbered messages itself, and may take its time over each. */
static int audit(ferry_call *call) {
    ledger *a = ferry_call_state(call, "auditor");
    ferry_str topic = ferry_get_str(ferry_args(call));
    a->delay_us = ferry_get_u64(ferry_args(call));
    return ferry_subscribe(ferry_find(ferry_call_ctx(call), "auditor"), topic);
}

static int audited(ferry_call *call) {
    return ledger_report(ferry_call_state(call, "auditor"), call);
}

/* Each goes over the topics "0" to "COUNT - 1". */
static int each_topic(ferry_call *call) {
    bool publishing = ferry_call_arg(call);
    int code = 0;
    for (uint32_t i = 0, count = ferry_get_u32(ferry_args(call)); i < count && !code; i++) {
        char topic[16];
        snprintf(topic, sizeof topic, "%u", i);
        code = publishing ? ferry_publish(ferry_cstr(topic), numbered(0, i + 1, 0))
                          : ferry_subscribe(ferry_find(ferry_call_ctx(call), "auditor"),
                                            ferry_cstr(topic));
    }
    return code;
}

static int watcher_gone(ferry_ctx *ctx, ferry_handle gone) {
    ferry_out *values = ferry_pack();
    ferry_put_uint(values, gone);
    return ferry_notify(ctx, "gone", values);
}

static int watch(ferry_call *call) {
    ferry_call_state(call, "watcher");
    return ferry_watch(ferry_find(ferry_call_ctx(call), "watcher"),
                       ferry_get_u64(ferry_args(call)));
}

static int whereabouts(ferry_call *call) {
    ferry_put_array(ferry_reply(call), 2);
    ferry_put_uint(ferry_reply(call), ferry_handle_of(ferry_call_ctx(call)));
    return ferry_put_int(ferry_reply(call), getpid());
}

static int mirror(ferry_call *call) {
    return ferry_copy(ferry_reply(call), ferry_args(call));
}

static int megabyte(ferry_call *call) {
    static char zeros[1 << 20];
    return ferry_put_bin(ferry_reply(call), (ferry_str){zeros, sizeof zeros});
}

static int arrive(ferry_call *call) {
    gate_arrive(ferry_get_str(ferry_args(call)));
    return 0;
}

static int never_answer(ferry_call *call) {
    ferry_defer(call);
    return arrive(call);
}

static int raise_fault(ferry_call *call) {
    return fault_raise(ferry_get_str(ferry_args(call)));
}

static int start(ferry_role role, void *fault) {
    return role == FERRY_IO_WORKER ? fault_raise(ferry_cstr(fault)) : 0;
}

FERRY_MODULE(m) {
    ferry_on_start(m, start, (void *)ferry_setting(m, "on_start", ""));
    FERRY_HANDLER(m, "auditor", .message = ledger_message, .state = LEDGER_STATE);
    FERRY_HANDLER(m, "watcher", .gone = watcher_gone);
    ferry_method(m, "handle", handle, NULL);
    ferry_method(m, "watch", watch, NULL);
    ferry_method(m, "unsubscribe", unsubscribe, NULL);
    ferry_method(m, "publish_to_others", publish_to_others, NULL);
    ferry_method(m, "audit", audit, NULL);
    ferry_method(m, "audited", audited, NULL);
    ferry_method(m, "audit_each", each_topic, NULL);
    ferry_blocking_method(m, "far_publish_each", each_topic, "publishing");
    ferry_blocking_method(m, "far_publish", publish, NULL);
    method_and_twin(m, "alive", alive);
    method_and_twin(m, "note", note);
    method_and_twin(m, "dismiss", dismiss);
    method_and_twin(m, "ask", ask);
    method_and_twin(m, "broadcast", broadcast);
    method_and_twin(m, "stream", stream);
    ferry_task(m, "whereabouts", whereabouts, NULL);
    ferry_task(m, "mirror", mirror, NULL);
    ferry_task(m, "megabyte", megabyte, NULL);
    ferry_task(m, "arrive", arrive, NULL);
    ferry_task(m, "never_answer", never_answer, NULL);
    return ferry_task(m, "raise_fault", raise_fault, NULL);
}
