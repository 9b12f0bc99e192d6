/* Uses the table from a task worker, and from where it must not be used. */
#include <ferry.h>
#include <pthread.h>

static int task_incr(ferry_call *call) {
    int64_t sum;
    int code = ferry_table_increment(ferry_get_str(ferry_args(call)), 1, 0, &sum);
    return code ? code : ferry_put_int(ferry_reply(call), sum);
}

/* Adds and removes a key until it is killed. */
static int churn(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call));
    for (;;) {
        ferry_table_set(key, key, 0);
        ferry_table_delete(key);
        ferry_table_increment(FERRY_STR("churned"), 1, 0, NULL);
    }
    return 0;
}

static int delete_(ferry_call *call) {
    ferry_table_delete(ferry_get_str(ferry_args(call)));
    return 0;
}

/* Removes a key and adds it again, many times, whether or not the table has room. */
static int task_refill(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call));
    for (int i = 0; i < 1000; i++) {
        ferry_table_delete(key);
        ferry_table_set(key, key, 0);
    }
    return 0;
}

/* Takes each value as the next key, and replies with the last. */
static int follow(ferry_call *call) {
    ferry_str key = ferry_get_str(ferry_args(call)), value;
    while (!ferry_table_get(key, &value)) key = value;
    return ferry_put_str(ferry_reply(call), key);
}

static void *thread_run(void *code) {
    *(int *)code = ferry_table_set(FERRY_STR("key"), FERRY_STR("value"), 0);
    return NULL;
}

static int from_thread(ferry_call *call) {
    int code = FERRY_EFAILED;
    pthread_t thread;
    if (!pthread_create(&thread, NULL, thread_run, &code)) pthread_join(thread, NULL);
    return code;
}

FERRY_MODULE(m) {
    ferry_blocking_method(m, "task_incr", task_incr, NULL);
    ferry_blocking_method(m, "churn", churn, NULL);
    ferry_blocking_method(m, "task_refill", task_refill, NULL);
    ferry_method(m, "delete", delete_, NULL);
    ferry_method(m, "follow", follow, NULL);
    return ferry_method(m, "from_thread", from_thread, NULL);
}
