/* Tasks, and two methods that build a future from an expression and reply with its outcome:
 * await(e) on the I/O loop, and wait(e) in a task worker. An expression is one of:
 *
 *   ["task", name, x...]   ["within", ms, name, x...]   ["value", x]   ["reject"]   ["never"]
 *   ["sleep", ms]   ["thread", x]   ["all", e...]   ["first", e...]   ["timeout", ms, e]
 *   ["then", e]   ["cancel", e]   ["uncancellable", e]   ["saved", e]
 */
#include "testing.h"

#include <pthread.h>

enum { NAME_BYTES = 32, MOST_FUTURES = 8, MOST_SIBLINGS = 500 };

static ferry_future saved; /* for cancel_saved() */

/* Tasks */

static int task_same(ferry_call *call) {
    return ferry_copy(ferry_reply(call), ferry_args(call));
}

static int task_twice(ferry_call *call) {
    int64_t number = ferry_get_i32(ferry_args(call));
    return ferry_end(ferry_args(call)) ? FERRY_EARGS : ferry_put_int(ferry_reply(call), 2 * number);
}

static int task_whose(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), getpid());
}

/* raise(fault[, x]) returns x, if it returns. */
static int task_raise(ferry_call *call) {
    int code = fault_raise(ferry_get_str(ferry_args(call)));
    if (code) return ferry_fail(call, code, "as asked");
    return ferry_peek(ferry_args(call)) == FERRY_END ? 0 : task_same(call);
}

/* note(file, number) appends the number to the file, and returns it. */
static int task_note(ferry_call *call) {
    ferry_str file = ferry_get_str(ferry_args(call));
    int32_t number = ferry_get_i32(ferry_args(call));
    file_append(file, number);
    return ferry_put_int(ferry_reply(call), number);
}

/* heed(gate) arrives at the gate, runs until it is cancelled, and arrives again. */
static int task_heed(ferry_call *call) {
    ferry_str gate = ferry_get_str(ferry_args(call));
    gate_arrive(gate);
    while (!ferry_is_cancelled(call)) usleep(1000);
    gate_arrive(gate);
    return FERRY_ECANCELLED;
}

/* Expressions */

typedef struct errand {
    ferry_future promise;
    int64_t value;
} errand;

static void *errand_run(void *arg) {
    errand *e = arg;
    ferry_out *value = ferry_pack();
    ferry_put_int(value, e->value);
    ferry_succeed(e->promise, value);
    free(e);
    return NULL;
}

static void errand_start(ferry_future promise, int64_t value) {
    pthread_t thread;
    errand *e = malloc(sizeof *e);
    if (!e) abort();
    *e = (errand){promise, value};
    if (pthread_create(&thread, NULL, errand_run, e) || pthread_detach(thread)) abort();
}

static const char *name_read(ferry_in *in, char *name) {
    ferry_str text = ferry_get_str(in);
    snprintf(name, NAME_BYTES, "%.*s", (int)text.len, text.ptr);
    return name;
}

static ferry_out *values_read(ferry_in *in, uint32_t count) {
    ferry_out *out = ferry_pack();
    while (count-- && ferry_peek(in) != FERRY_END) ferry_copy(out, in);
    return out;
}

static ferry_future step_twice(ferry_future done, void *arg) {
    return ferry_submit("twice", values_read(ferry_result(done), 1));
}

static ferry_future promise_evaluate(const char *word, ferry_in *in) {
    ferry_future promise = ferry_promise();
    if (!strcmp(word, "value")) ferry_succeed(promise, values_read(in, 1));
    if (!strcmp(word, "reject")) ferry_reject(promise, FERRY_ECONFLICT, "as asked");
    if (!strcmp(word, "thread")) errand_start(promise, ferry_get_i64(in));
    return promise;
}

static ferry_future evaluate(ferry_in *in) {
    char word[NAME_BYTES], task[NAME_BYTES];
    uint32_t count = ferry_get_array(in) - 1;
    name_read(in, word);
    if (strstr("value reject never thread", word)) return promise_evaluate(word, in);

    uint64_t time = 0;
    if (strstr("within sleep timeout", word)) time = ferry_get_u64(in), count--;
    if (!strcmp(word, "sleep")) return ferry_sleep(time);
    if (strstr("task within", word)) {
        name_read(in, task);
        ferry_out *args = values_read(in, count - 1);
        return time ? ferry_submit_within(task, args, time) : ferry_submit(task, args);
    }

    ferry_future inner[MOST_FUTURES] = {0};
    if (count > MOST_FUTURES) abort();
    for (uint32_t i = 0; i < count; i++) inner[i] = evaluate(in);
    if (!strcmp(word, "all")) return ferry_all(inner, count);
    if (!strcmp(word, "first")) return ferry_first(inner, count);
    if (!strcmp(word, "timeout")) return ferry_timeout(inner[0], time);
    if (!strcmp(word, "then")) return ferry_then(inner[0], step_twice, NULL);
    if (!strcmp(word, "cancel")) ferry_cancel(inner[0]);
    if (!strcmp(word, "uncancellable")) ferry_set_uncancellable(inner[0]);
    if (!strcmp(word, "saved")) saved = inner[0];
    return inner[0];
}

/* Methods */

static int method_await(ferry_call *call) {
    return ferry_await(call, evaluate(ferry_args(call)), NULL, NULL);
}

static int method_wait(ferry_call *call) {
    ferry_future future = evaluate(ferry_args(call));
    int code = ferry_wait(future);
    if (code) return ferry_fail(call, code, ferry_cause(future));
    ferry_in *value = ferry_result(future);
    return ferry_peek(value) == FERRY_END ? 0 : ferry_copy(ferry_reply(call), value);
}

/* fan_out(count, e) waits for that many tasks, each of which waits for e. */
static int method_fan_out(ferry_call *call) {
    ferry_future siblings[MOST_SIBLINGS];
    uint32_t count = ferry_get_u32(ferry_args(call));
    const ferry_out *expression = values_read(ferry_args(call), 1);
    if (count > MOST_SIBLINGS) return FERRY_EARGS;
    for (uint32_t i = 0; i < count; i++) siblings[i] = ferry_submit("wait", expression);
    return ferry_await(call, ferry_all(siblings, count), NULL, NULL);
}

static int task_bottomless(ferry_call *call) {
    ferry_future next = ferry_submit("bottomless", NULL);
    int code = ferry_wait(next);
    ferry_cancel(next);
    return code;
}

/* Replies with one more than the value, or with the name of the failure. */
static int method_continued(ferry_call *call) {
    int64_t value = ferry_get_i64(ferry_args(call));
    int code = ferry_end(ferry_args(call));
    if (code) return ferry_put_str(ferry_reply(call), ferry_cstr(ferry_error_name(code)));
    return ferry_put_int(ferry_reply(call), value + 1);
}

static int method_continue(ferry_call *call) {
    return ferry_await(call, evaluate(ferry_args(call)), method_continued, NULL);
}

/* post(name, x...) */
static int method_post(ferry_call *call) {
    char task[NAME_BYTES];
    name_read(ferry_args(call), task);
    return ferry_post(task, values_read(ferry_args(call), UINT32_MAX));
}

static int method_defer_and_fail(ferry_call *call) {
    ferry_defer(call);
    return ferry_fail(call, FERRY_EIO, "no thread to hand it to");
}

static int method_cancel_saved(ferry_call *call) {
    return ferry_put_bool(ferry_reply(call), ferry_cancel(saved));
}

FERRY_MODULE(m) {
    ferry_task(m, "same", task_same, NULL);
    ferry_task(m, "twice", task_twice, NULL);
    ferry_task(m, "whose", task_whose, NULL);
    ferry_task(m, "raise", task_raise, NULL);
    ferry_task(m, "note", task_note, NULL);
    ferry_task(m, "heed", task_heed, NULL);
    ferry_blocking_method(m, "task_echo", task_same, NULL);
    ferry_method(m, "await", method_await, NULL);
    ferry_blocking_method(m, "wait", method_wait, NULL);
    ferry_task(m, "wait", method_wait, NULL);
    ferry_task(m, "bottomless", task_bottomless, NULL);
    ferry_blocking_method(m, "fan_out", method_fan_out, NULL);
    ferry_method(m, "wait_on_loop", method_wait, NULL);
    ferry_method(m, "continue", method_continue, NULL);
    ferry_method(m, "defer_and_fail", method_defer_and_fail, NULL);
    ferry_blocking_method(m, "defer_and_fail_in_task", method_defer_and_fail, NULL);
    ferry_method(m, "post", method_post, NULL);
    return ferry_method(m, "cancel_saved", method_cancel_saved, NULL);
}
