/* Methods that use the bus: to reach actors, connections and every worker, and to watch and listen.
 */
#include "bench.h"

static int64_t touches, departures;

static int account_credit(ferry_call *call) {
    int64_t amount = ferry_get_i32(ferry_args(call));
    *(int64_t *)ferry_state(ferry_call_ctx(call)) += amount;
    return ferry_put_int(ferry_reply(call), amount);
}

static ferry_future credit_ask(ferry_in *args) {
    ferry_str key = ferry_get_str(args);
    ferry_out *amount = ferry_pack();
    ferry_copy(amount, args);
    return ferry_end(args) ? 0 : ferry_actor_ask("account", key, "account_credit", amount);
}

/* credit(account, amount): has the account's actor add the amount, and returns the amount. */
static int credit(ferry_call *call) {
    ferry_future credited = credit_ask(ferry_args(call));
    return credited ? ferry_await(call, credited, NULL, NULL) : FERRY_EARGS;
}

/* consult(account, amount): the same from a task, which blocks until the answer comes. */
static int consult(ferry_call *call) {
    ferry_future credited = credit_ask(ferry_args(call));
    int code = credited ? ferry_wait(credited) : FERRY_EARGS;
    return code ? code : ferry_copy(ferry_reply(call), ferry_result(credited));
}

static int purse_pay(ferry_call *call) {
    *(int64_t *)ferry_call_state(call, "purse") += ferry_get_i32(ferry_args(call));
    return ferry_end(ferry_args(call));
}

static int purse_empty(ferry_call *call) {
    int64_t *purse = ferry_call_state(call, "purse"), total = *purse;
    *purse = 0;
    return ferry_put_int(ferry_reply(call), total + ferry_get_i32(ferry_args(call)));
}

/* pay(amount): tells the caller's connection, through its handle, to put that in its purse. */
static int pay(ferry_call *call) {
    ferry_out *amount = ferry_pack();
    ferry_copy(amount, ferry_args(call));
    return ferry_tell(ferry_handle_of(ferry_call_ctx(call)), "purse_pay", amount);
}

/* settle(amount): asks it to empty the purse, and returns what that held plus the amount. */
static int settle(ferry_call *call) {
    ferry_out *amount = ferry_pack();
    ferry_copy(amount, ferry_args(call));
    ferry_handle caller = ferry_handle_of(ferry_call_ctx(call));
    return ferry_await(call, ferry_ask(caller, "purse_empty", amount), NULL, NULL);
}

static int worker_touch(ferry_call *call) {
    touches++;
    return 0;
}

/* touch(): counts in every I/O worker, and returns nil when all have. */
static int touch(ferry_call *call) {
    return ferry_await(call, ferry_broadcast("worker_touch", NULL), NULL, NULL);
}

static int lobby_watch(ferry_call *call) {
    return ferry_watch(ferry_call_ctx(call), ferry_get_u64(ferry_args(call)));
}

static int lobby_gone(ferry_ctx *ctx, ferry_handle handle) {
    departures++;
    return 0;
}

/* enter(): has an actor watch the caller's connection, and count its end. */
static int enter(ferry_call *call) {
    ferry_out *caller = ferry_pack();
    ferry_put_uint(caller, ferry_handle_of(ferry_call_ctx(call)));
    return ferry_actor_tell("lobby", FERRY_STR(""), "lobby_watch", caller);
}

/* touched(), departed(): this worker's count. */
static int count_read(ferry_call *call) {
    return ferry_put_int(ferry_reply(call), *(int64_t *)ferry_call_arg(call));
}

static int follower_notify(ferry_ctx *ctx, ferry_str topic, ferry_in *values) {
    ferry_out *value = ferry_pack();
    ferry_copy(value, values);
    return ferry_notify(ctx, "news", value);
}

/* follow(topic): subscribes with a hook that runs for each subscriber. */
static int follow(ferry_call *call) {
    ferry_str topic = ferry_get_str(ferry_args(call));
    return ferry_subscribe(ferry_add_last(ferry_call_ctx(call), "follower"), topic);
}

int messages_register(ferry_module *m) {
    ferry_state_spec money = {.size = sizeof(int64_t), .flags = FERRY_STATE_SCRATCH};
    FERRY_ACTOR(m, "account", 0, .state = money);
    ferry_task(m, "account_credit", account_credit, NULL);
    ferry_method(m, "credit", credit, NULL);
    ferry_blocking_method(m, "consult", consult, NULL);

    FERRY_HANDLER(m, "purse", .state = money);
    ferry_task(m, "purse_pay", purse_pay, NULL);
    ferry_task(m, "purse_empty", purse_empty, NULL);
    ferry_method(m, "pay", pay, NULL);
    ferry_method(m, "settle", settle, NULL);

    ferry_task(m, "worker_touch", worker_touch, NULL);
    ferry_method(m, "touch", touch, NULL);
    ferry_method(m, "touched", count_read, &touches);

    FERRY_ACTOR(m, "lobby", 0, .gone = lobby_gone);
    ferry_task(m, "lobby_watch", lobby_watch, NULL);
    ferry_method(m, "enter", enter, NULL);
    ferry_method(m, "departed", count_read, &departures);

    FERRY_HANDLER(m, "follower", .message = follower_notify);
    return ferry_method(m, "follow", follow, NULL);
}
