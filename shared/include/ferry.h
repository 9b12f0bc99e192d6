/* The ferry module API. A module includes this header and links nothing.
 *
 * These rules hold for every function unless its comment says otherwise:
 *
 * - Zero is success, and a failure is a negative FERRY_E code.
 * - Arguments are borrowed until the callback returns. Copy what you keep.
 * - Readers, writers and registration remember their first error, so one check covers a sequence.
 * - Call from the thread that runs your callbacks. Functions marked "Any thread" are the exception.
 * - Times are milliseconds.
 */
#ifndef FERRY_H
#define FERRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* == Basics == */

/* The ABI that this header describes. A server loads modules built for its own or an older one. */
#define FERRY_ABI 1

/* Borrowed bytes, with no terminator. */
typedef struct ferry_str {
    const char *ptr;
    size_t len;
} ferry_str;

/* The bytes of a string literal. */
#ifdef __cplusplus
#define FERRY_STR(literal) (ferry_str{"" literal, sizeof(literal) - 1})
#else
#define FERRY_STR(literal) ((ferry_str){"" literal, sizeof(literal) - 1})
#endif

/* The bytes of a C string. Any thread. */
ferry_str ferry_cstr(const char *text);

/* Whether two strings hold the same bytes. Any thread. */
bool ferry_str_equal(ferry_str a, ferry_str b);

/* Failures. The word after each is its stable name, which leads the text of an RPC error. */
enum {
    FERRY_EFAILED = -1,     /* failed: the module's own failure */
    FERRY_EARGS = -2,       /* args: a value is missing, extra, or of another type or range */
    FERRY_EINVAL = -3,      /* invalid: the API was misused */
    FERRY_ENOMEM = -4,      /* memory: out of memory */
    FERRY_ETOOBIG = -5,     /* toobig: past a limit of size or nesting */
    FERRY_EPROTOCOL = -6,   /* protocol: the peer's bytes make no sense */
    FERRY_ECLOSED = -7,     /* closed: the connection is closed */
    FERRY_EUNKNOWN = -8,    /* unknown: nothing has that name or key */
    FERRY_ESTALE = -9,      /* stale: the future no longer exists */
    FERRY_EDONE = -10,      /* done: the future already has its outcome */
    FERRY_EROLE = -11,      /* role: not possible in this kind of worker, or at this moment */
    FERRY_EBUSY = -12,      /* busy: a queue is full; the work never started */
    FERRY_ETIMEOUT = -13,   /* timeout: the deadline passed; the work may have run */
    FERRY_ECANCELLED = -14, /* cancelled: the work may have run */
    FERRY_ELOST = -15,      /* lost: the worker or the peer died; the work may have run */
    FERRY_EDEADLOCK = -16,  /* deadlock: waiting could never end */
    FERRY_EGONE = -17,      /* gone: the handle's connection or actor has ended */
    FERRY_EFULL = -18,      /* full: the table has no room */
    FERRY_ECONFLICT = -19,  /* conflict: the name is taken, or the value has changed */
    FERRY_EIO = -20,        /* io: a socket or the system failed */
};

/* The stable name of a code, such as "busy". Any thread. */
const char *ferry_error_name(int code);

/* A clock that only moves forward and is the same in every worker. On an I/O loop it stands still
 * during a callback. */
uint64_t ferry_now(void);

/* How much a log line matters. */
typedef enum ferry_level { FERRY_DEBUG, FERRY_INFO, FERRY_WARN, FERRY_ERROR } ferry_level;

/* Writes one line to the server's log. Control characters are escaped. Any thread. */
void ferry_log_str(ferry_level level, ferry_str text);

/* The same, formatted as by printf. Any thread. */
void ferry_log(ferry_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* == Reading values == */

/* A cursor over a sequence of msgpack values. After an error every read yields zero or empty.
 * Readers work on any thread. */
typedef struct ferry_in ferry_in;

/* What a reader stands before. */
typedef enum ferry_kind {
    FERRY_END, /* no value is left, or the reader has failed */
    FERRY_NIL,
    FERRY_BOOL,
    FERRY_INT,
    FERRY_FLOAT,
    FERRY_STRING,
    FERRY_BINARY,
    FERRY_ARRAY,
    FERRY_MAP,
    FERRY_EXT,
} ferry_kind;

/* The kind of the next value, which stays unread. */
ferry_kind ferry_peek(const ferry_in *in);

/* Each reads the next value, or records FERRY_EARGS if its type or range is another. */
void ferry_get_nil(ferry_in *in);
bool ferry_get_bool(ferry_in *in);
int32_t ferry_get_i32(ferry_in *in);
int64_t ferry_get_i64(ferry_in *in);
uint32_t ferry_get_u32(ferry_in *in);
uint64_t ferry_get_u64(ferry_in *in);

/* Reads a float or an integer. */
double ferry_get_double(ferry_in *in);

/* Reads a string or a binary. The bytes are not checked to be UTF-8. */
ferry_str ferry_get_str(ferry_in *in);

/* Reads an extension value and its type. */
ferry_str ferry_get_ext(ferry_in *in, int8_t *type);

/* Each enters a container and returns how many elements, or pairs, follow. */
uint32_t ferry_get_array(ferry_in *in);
uint32_t ferry_get_map(ferry_in *in);

/* Steps over one whole value of any kind, and returns its packed bytes. */
ferry_str ferry_get_packed(ferry_in *in);

/* The reader's first error so far. */
int ferry_in_error(const ferry_in *in);

/* The reader's first error, or FERRY_EARGS if values are left unread. */
int ferry_end(ferry_in *in);

/* A reader over packed bytes, valid until this thread's next ferry_unpack. */
ferry_in *ferry_unpack(ferry_str packed);

/* == Writing values == */

/* A growing sequence of msgpack values. Each function returns the writer's first error. A function
 * that takes a const writer copies it, fails with its error, and reads NULL as empty. Writers work
 * on any thread. */
typedef struct ferry_out ferry_out;

/* Each appends one value. */
int ferry_put_nil(ferry_out *out);
int ferry_put_bool(ferry_out *out, bool value);
int ferry_put_int(ferry_out *out, int64_t value);
int ferry_put_uint(ferry_out *out, uint64_t value);
int ferry_put_double(ferry_out *out, double value);
int ferry_put_str(ferry_out *out, ferry_str text);
int ferry_put_bin(ferry_out *out, ferry_str bytes);
int ferry_put_ext(ferry_out *out, int8_t type, ferry_str bytes);

/* Each opens a container, which the next `count` values, or pairs of values, fill. */
int ferry_put_array(ferry_out *out, uint32_t count);
int ferry_put_map(ferry_out *out, uint32_t count);

/* Appends the next value of a reader, unchanged. */
int ferry_copy(ferry_out *out, ferry_in *in);

/* Appends plain bytes, for a writer that holds a body or a wire format rather than values. */
int ferry_append(ferry_out *out, ferry_str bytes);

/* The same, formatted as by printf. */
int ferry_appendf(ferry_out *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What has been written, valid until the next write. */
ferry_str ferry_out_bytes(const ferry_out *out);

/* An empty writer for arguments and results, valid until this thread's next ferry_pack. */
ferry_out *ferry_pack(void);

/* == Modules == */

/* A module while it registers. Registration is possible only inside FERRY_MODULE. */
typedef struct ferry_module ferry_module;

/* The two symbols that a module exports. The function runs once in every worker and in
 * `ferry check`, and must register the same things each time. */
extern const uint32_t ferry_module_abi;
int ferry_module_init(ferry_module *m);

/* Defines both symbols; the function's body follows. */
#define FERRY_MODULE(m)                                                                            \
    const uint32_t ferry_module_abi = FERRY_ABI;                                                   \
    int ferry_module_init(ferry_module *m) /* NOLINT(bugprone-macro-parentheses) */

/* Fails the module's registration or start with a reason for the operator. */
int ferry_module_fail(ferry_module *m, const char *reason);

/* A value under the module's `settings` in the configuration, or `fallback` if it has none. Nested
 * keys are joined with dots ("db.host", "topics.0"). Text lasts as long as the worker. A value of
 * the wrong form fails the registration, naming its file and line. */
const char *ferry_setting(ferry_module *m, const char *key, const char *fallback);
int64_t ferry_setting_int(ferry_module *m, const char *key, int64_t fallback);
bool ferry_setting_bool(ferry_module *m, const char *key, bool fallback);

/* The same for a size such as "16MiB", in bytes, and a time such as "10s", in milliseconds. */
int64_t ferry_setting_size(ferry_module *m, const char *key, int64_t fallback);
int64_t ferry_setting_duration(ferry_module *m, const char *key, int64_t fallback);

/* The kinds of process that run module code. */
typedef enum ferry_role {
    FERRY_IO_WORKER = 1, /* serves connections, and must never block */
    FERRY_TASK_WORKER,   /* runs tasks, and may block */
} ferry_role;

/* The role of this worker; 0 in `ferry check`. */
ferry_role ferry_worker_role(void);

/* The generation that this worker belongs to: 1 at first, and more after each reload. */
uint32_t ferry_generation(void);

/* `start` runs in each worker before it serves, in the order registered; its failure fails the
 * server's start or reload. `stop` runs in the reverse order when the worker has finished. */
int ferry_on_start(ferry_module *m, int (*start)(ferry_role role, void *arg), void *arg);
int ferry_on_stop(ferry_module *m, void (*stop)(ferry_role role, void *arg), void *arg);

/* == Handlers and pipelines == */

/* One handler's place in one connection's pipeline. It is valid from `open` until `close` returns,
 * and inside any listener added by one of that connection's callbacks. */
typedef struct ferry_ctx ferry_ctx;

/* What travels between handlers: bytes, or a typed pointer. */
typedef struct ferry_msg ferry_msg;

/* Names one connection or actor in the whole server, wherever it moves. It is never 0, and never
 * used again. */
typedef uint64_t ferry_handle;

/* For state that has no `save`. */
enum {
    FERRY_STATE_STAYS = 1,   /* it cannot move: its connections stay on the old code */
    FERRY_STATE_SCRATCH = 2, /* it need not move: it is zero again after a reload */
};

/* A handler's state for each connection, and how it travels at a reload. */
typedef struct ferry_state_spec {
    size_t size;
    uint32_t version;     /* the newest format that save and restore know, from 1 */
    uint32_t min_version; /* the oldest; 0 means only `version` */
    int (*save)(const void *state, ferry_out *out, uint32_t version);
    int (*restore)(void *state, ferry_in *in, uint32_t version); /* gets zeroed state */
    void (*release)(void *state); /* frees what the state owns, after a close or a move */
    uint64_t flags;
    void *reserved[4];
} ferry_state_spec;

/* A handler. Every hook is optional, and an omitted one passes the event on. A hook that returns
 * a failure raises it as an error at that handler. */
typedef struct ferry_hooks {
    ferry_state_spec state;
    void *arg;       /* for ferry_handler_arg */
    const char *was; /* the handler's name in the previous release, if it was renamed */

    /* The handler has joined a connection. A move does not call it. */
    int (*open)(ferry_ctx *ctx);
    /* Gets all bytes not yet used. Returns how many it used, or 0 to wait for more. */
    ptrdiff_t (*decode)(ferry_ctx *ctx, ferry_str in);
    /* Gets inbound messages; with `decode`, only the typed ones. */
    int (*read)(ferry_ctx *ctx, ferry_msg *msg);
    /* Gets outbound messages from later handlers. Its failure goes back to the writer. */
    int (*write)(ferry_ctx *ctx, ferry_msg *msg);
    /* Unsent output has passed the high water mark, or fallen to the low one. */
    int (*writable)(ferry_ctx *ctx, bool writable);
    /* One of this handler's timers is due. */
    int (*timer)(ferry_ctx *ctx, uint32_t tag);
    /* Gets errors raised here or earlier. 0 ends the matter; a failure passes it on. An error that
     * passes the last handler is logged, and closes the connection. */
    int (*error)(ferry_ctx *ctx, int code, const char *cause);
    /* The peer has finished sending. With this hook, closing is left to the handler. */
    int (*eof)(ferry_ctx *ctx);
    /* The worker is stopping. With this hook, closing is left to the handler until the deadline. */
    int (*stop)(ferry_ctx *ctx);
    /* The connection has arrived from another worker, and is live again. */
    int (*moved)(ferry_ctx *ctx);
    /* The connection is closing, or the handler was removed. A move does not call it. */
    void (*close)(ferry_ctx *ctx);
    /* Gets the values published on a topic that this handler subscribes to. */
    int (*message)(ferry_ctx *ctx, ferry_str topic, ferry_in *values);
    /* In place of `message`: appends the bytes that every subscriber is to get. It runs once for a
     * message in each worker, with the handler's `arg`, and the host writes them from each `ctx`.
     */
    int (*encode)(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg);
    /* A connection or actor that this handler watches has ended. */
    int (*gone)(ferry_ctx *ctx, ferry_handle handle);
} ferry_hooks;

/* Registers a handler. `size` is sizeof(ferry_hooks). */
int ferry_handler(ferry_module *m, const char *name, const ferry_hooks *hooks, size_t size);

/* The same with the hooks in place: FERRY_HANDLER(m, "echo", .read = echo). */
#define FERRY_HANDLER(m, name, ...)                                                                \
    ferry_handler(m, name, &(const ferry_hooks){__VA_ARGS__}, sizeof(ferry_hooks))

/* Registers a pipeline, which a listen URL names as its scheme. `handlers` are names with spaces
 * between them, from the socket inward; they may come from any module. */
int ferry_pipeline(ferry_module *m, const char *name, const char *handlers);

/* This handler's state for this connection, zeroed at first. NULL if it declares none. */
void *ferry_state(ferry_ctx *ctx);

/* The `arg` of this handler's hooks. */
void *ferry_handler_arg(const ferry_ctx *ctx);

/* Inside `decode`: how many of the bytes it has already seen and waited on. A decoder that
 * resumes its search there takes linear time on input that trickles in. */
size_t ferry_decode_seen(const ferry_ctx *ctx);

/* Whether a message is bytes rather than a typed object. */
bool ferry_msg_is_bytes(const ferry_msg *msg);

/* A message's bytes; empty if it is typed. */
ferry_str ferry_msg_bytes(const ferry_msg *msg);

/* A message's object if it has that type, or else NULL. */
void *ferry_msg_as(const ferry_msg *msg, const char *type);

/* Each hands a message inward, to the next handler. */
int ferry_fire_bytes(ferry_ctx *ctx, ferry_str bytes);
int ferry_fire_object(ferry_ctx *ctx, const char *type, void *object);
int ferry_fire_msg(ferry_ctx *ctx, ferry_msg *msg);

/* Raises an error at this handler, and returns `code`. */
int ferry_fire_error(ferry_ctx *ctx, int code, const char *cause);

/* Each hands a message outward, through the earlier handlers to the socket. Output is sent at the
 * end of the loop's turn. */
int ferry_write(ferry_ctx *ctx, ferry_str bytes);
int ferry_write_object(ferry_ctx *ctx, const char *type, void *object);
int ferry_write_msg(ferry_ctx *ctx, ferry_msg *msg);

/* The first handler of that name in this connection's pipeline, or NULL. */
ferry_ctx *ferry_find(ferry_ctx *ctx, const char *handler);

/* Each adds a registered handler to this connection and calls its `open`. NULL if there is no such
 * handler, the connection has 64 already, or it is closed. */
ferry_ctx *ferry_add_before(ferry_ctx *ctx, const char *handler);
ferry_ctx *ferry_add_after(ferry_ctx *ctx, const char *handler);
ferry_ctx *ferry_add_last(ferry_ctx *ctx, const char *handler);

/* Each takes this handler out and calls its `close`. Bytes that it has not decoded go to the
 * handler that follows or replaces it. */
int ferry_remove(ferry_ctx *ctx);
ferry_ctx *ferry_replace(ferry_ctx *ctx, const char *handler);

/* Starts, or starts anew, this handler's timer of that tag. A `period` of 0 fires once; any other
 * repeats at a fixed rate, skipping ticks that were missed. Timers move with the connection.
 * FERRY_EINVAL if the handler has no `timer` hook. */
int ferry_timer_start(ferry_ctx *ctx, uint32_t tag, uint64_t delay, uint64_t period);

/* Stops that timer if it is running. */
void ferry_timer_stop(ferry_ctx *ctx, uint32_t tag);

/* == Connections == */

/* Whether the connection still takes writes. */
bool ferry_is_open(const ferry_ctx *ctx);

/* Whether it is open and its unsent output is under the high water mark. */
bool ferry_is_writable(const ferry_ctx *ctx);

/* Stop and restart the flow of input to the decoders. The pause moves with the connection. */
void ferry_pause(ferry_ctx *ctx);
void ferry_resume(ferry_ctx *ctx);

/* Keeps the connection reading while its own output is backed up, for a handler whose input is not
 * what causes its output. The handler must heed `writable` instead. Outbound connections start so.
 */
void ferry_set_duplex(ferry_ctx *ctx);

/* Closes the connection after this long with nothing received or sent; 0 means never. */
void ferry_set_idle_timeout(ferry_ctx *ctx, uint32_t timeout);

/* The listener's `max_message`. */
size_t ferry_max_message(const ferry_ctx *ctx);

/* The peer's address, such as "192.0.2.1", "2001:db8::1" or "unix", valid until the next call. */
const char *ferry_peer_address(const ferry_ctx *ctx);

/* The peer's port; 0 on a Unix socket. */
uint16_t ferry_peer_port(const ferry_ctx *ctx);

/* A detail of the connection's TLS session: "version", "cipher", "resumed", "server_name", "alpn",
 * "client_subject", "client_issuer" or "client_fingerprint". NULL without TLS, or if the session
 * has no such detail. The text is valid for as long as `ctx`. */
const char *ferry_tls_info(const ferry_ctx *ctx, const char *name);

/* Takes no more input, and closes once everything written in this turn or before is delivered. */
void ferry_close(ferry_ctx *ctx);

/* The same, after waiting for the connection's calls and futures. */
void ferry_finish(ferry_ctx *ctx);

/* Closes at once, and drops unsent output. */
void ferry_abort(ferry_ctx *ctx);

/* Ends the output once everything written in this turn or before is delivered, and goes on reading.
 * ferry_is_open is false at once. */
void ferry_shutdown(ferry_ctx *ctx);

/* == Framing == */

/* Each registers a handler that cuts input into frames and fires them one by one. Output passes
 * through unchanged unless the function says otherwise. The handler "lines" is always there: it
 * fires lines without their "\n" or "\r\n". */
int ferry_framing_delimiter(ferry_module *m, const char *name, ferry_str delimiter);
int ferry_framing_fixed(ferry_module *m, const char *name, size_t length);

/* Where a frame's length stands, and what it counts. */
typedef struct ferry_length_field {
    uint32_t offset;    /* bytes before the field */
    uint32_t width;     /* bytes in the field, 1 to 8 */
    int32_t adjustment; /* added to its value to give the bytes after the field */
    uint32_t strip;     /* bytes dropped from the front of each frame that is fired */
    bool little_endian;
    bool prepend; /* makes each write a frame by putting the field before it; needs offset 0 */
    bool reserved[2];
} ferry_length_field;

/* Registers a handler for frames that state their length. `size` is sizeof(ferry_length_field). */
int ferry_framing_length(ferry_module *m, const char *name, const ferry_length_field *field,
                         size_t size);

/* == Futures and promises == */

/* An outcome that is still to come: a value, or a failure with a cause. A future is a number, so a
 * stale one is an error and never a crash. The host frees it once it is done and its listeners have
 * run; in a task, not before the task returns or has waited for it. A future made or listened to in
 * a connection's callback keeps that connection from moving until then. */
typedef uint64_t ferry_future;

/* Runs exactly once, on this worker's loop, in the order added, and never inside ferry_listen. */
typedef void ferry_listener(ferry_future future, void *arg);

/* Add and remove a listener. */
int ferry_listen(ferry_future future, ferry_listener *listener, void *arg);
int ferry_unlisten(ferry_future future, ferry_listener *listener, void *arg);

/* ferry_status's answer for a future with no outcome yet. */
#define FERRY_PENDING 1

/* FERRY_PENDING, 0 for success, or the failure's code. */
int ferry_status(ferry_future future);

/* A reader over the value, which the next ferry_result reuses. It and its strings are borrowed
 * until the callback returns. A failure is the reader's error. */
ferry_in *ferry_result(ferry_future future);

/* The failure's cause, or "" if there is none. */
const char *ferry_cause(ferry_future future);

/* Keep a future from being freed, and let it go again. */
int ferry_keep(ferry_future future);
int ferry_release(ferry_future future);

/* A future whose outcome the module gives. */
ferry_future ferry_promise(void);

/* Each gives the outcome: at most one value, or a failure. The first outcome wins; a later one is
 * logged as a bug and returns FERRY_EDONE. Any thread: from another thread the outcome is queued
 * for the loop, where a late one is dropped quietly. */
int ferry_succeed(ferry_future promise, const ferry_out *value);
int ferry_reject(ferry_future promise, int code, const char *cause);

/* The same, where losing the race is expected. They return whether this outcome won, or from
 * another thread whether it was queued. */
bool ferry_try_succeed(ferry_future promise, const ferry_out *value);
bool ferry_try_reject(ferry_future promise, int code, const char *cause);

/* Fails a pending future with FERRY_ECANCELLED, and withdraws the work behind it if it can.
 * Returns whether it did. */
bool ferry_cancel(ferry_future future);

/* Makes ferry_cancel refuse from now on. Returns false if the future is cancelled or stale. */
bool ferry_set_uncancellable(ferry_future future);

/* Fails the future with FERRY_ETIMEOUT if it is pending after that long. Returns the future. */
ferry_future ferry_timeout(ferry_future future, uint64_t timeout);

/* When `future` succeeds, calls `step`, and follows the future that it returns; 0 keeps the value.
 * A failure skips the step. */
ferry_future ferry_then(ferry_future future, ferry_future (*step)(ferry_future done, void *arg),
                        void *arg);

/* Succeeds with an array of all the values, or fails with the first failure. */
ferry_future ferry_all(const ferry_future *futures, size_t count);

/* Takes the first outcome among the futures. */
ferry_future ferry_first(const ferry_future *futures, size_t count);

/* Succeeds after that long. */
ferry_future ferry_sleep(uint64_t delay);

/* Calls `run` on this loop after that long, or with 0 in this turn or the next.
 * Cancelling the future prevents the call. */
ferry_future ferry_schedule(uint64_t delay, void (*run)(void *arg), void *arg);

/* Succeeds when the kernel has everything written so far. */
ferry_future ferry_flushed(ferry_ctx *ctx);

/* Succeeds when the socket is closed. The `close` hook tells the same without preventing a move. */
ferry_future ferry_closed(ferry_ctx *ctx);

/* Blocks a task until the future is done, and returns its status. The future can be read until the
 * next wait. FERRY_ETIMEOUT at the task's own deadline; FERRY_EDEADLOCK if it would have
 * to wait outside a task, or in a handler's hook or a ferry_poll callback. */
int ferry_wait(ferry_future future);

/* == Calls == */

/* One run of a method, route or task. The host sends exactly one reply for it. */
typedef struct ferry_call ferry_call;

/* Returns 0 to reply with what it wrote (nil if nothing), or a code to reply with a failure. */
typedef int ferry_fn(ferry_call *call);

/* The arguments, one value after another. */
ferry_in *ferry_args(ferry_call *call);

/* Takes the reply. */
ferry_out *ferry_reply(ferry_call *call);

/* The `arg` given at registration or to ferry_await. */
void *ferry_call_arg(const ferry_call *call);

/* Gives the failure a cause, and returns `code`: return ferry_fail(call, FERRY_EFAILED, "why"). */
int ferry_fail(ferry_call *call, int code, const char *cause);

/* The connection that the call came on. NULL in a task worker; every function that takes a
 * ferry_ctx treats NULL as a closed connection. */
ferry_ctx *ferry_call_ctx(const ferry_call *call);

/* The state of the named handler on the call's connection; the handler is added last if it is not
 * there yet. A kind of actor is never added, so that gives NULL anywhere but beside such an actor.
 * NULL too in a task worker, or if there is no such handler. */
void *ferry_call_state(ferry_call *call, const char *handler);

/* Suspends the call; return its result at once. When the future is done, `next` continues the call
 * with the future's value as its arguments, or the future's failure as their error. With no `next`
 * the future's outcome is the reply. */
int ferry_await(ferry_call *call, ferry_future future, ferry_fn *next, void *arg);

/* Suspends the call, and returns a promise whose outcome is the reply. Then return 0; a failure
 * that is returned instead rejects the promise. */
ferry_future ferry_defer(ferry_call *call);

/* Whether the call may as well stop: a task has been cancelled or is past its deadline, or the
 * connection of a call on an I/O loop has closed. */
bool ferry_is_cancelled(const ferry_call *call);

/* == Tasks == */

/* Registers a task. */
int ferry_task(ferry_module *m, const char *name, ferry_fn *fn, void *arg);

/* Runs a task in a task worker. The future ends in exactly one outcome: the task's value or own
 * failure, FERRY_EBUSY, FERRY_ETIMEOUT, FERRY_ECANCELLED or FERRY_ELOST. No task is run twice. */
ferry_future ferry_submit(const char *task, const ferry_out *args);

/* The same with a deadline of its own in place of `task_timeout`. */
ferry_future ferry_submit_within(const char *task, const ferry_out *args, uint64_t timeout);

/* Runs a task with nobody waiting. A later failure is logged and counted. */
int ferry_post(const char *task, const ferry_out *args);

/* Runs a task on the loop of every I/O worker. The future succeeds with nil when all have run it,
 * or fails with the first failure. */
ferry_future ferry_broadcast(const char *task, const ferry_out *args);

/* == Handles == */

/* What is sent in this section and the next two is queued in order and never dropped. While the bus
 * is backed up, the connection whose callback sends stops reading, and a task that sends blocks.
 * A send is refused with FERRY_ETOOBIG past `max_message`, and with FERRY_EBUSY while 64 MiB wait
 * in this worker. The future of a question fails with FERRY_ETIMEOUT after `task_timeout`. */

/* The connection's handle; 0 if it is closed, or `max_handles` are in use. */
ferry_handle ferry_handle_of(ferry_ctx *ctx);

/* Whether its connection or actor still exists. */
bool ferry_handle_is_alive(ferry_handle handle);

/* Writes bytes through all of the connection's handlers. FERRY_EGONE if it has ended. */
int ferry_send(ferry_handle to, ferry_str bytes);

/* Closes it, as ferry_close does, after what this worker has sent before. */
int ferry_send_close(ferry_handle to);

/* Each runs a task beside the connection or actor: on its loop, with ferry_call_ctx set to its last
 * handler. The future fails with FERRY_EGONE if it has ended, and FERRY_ELOST if its worker dies.
 */
int ferry_tell(ferry_handle to, const char *task, const ferry_out *args);
ferry_future ferry_ask(ferry_handle to, const char *task, const ferry_out *args);

/* Start and stop watching. This handler's `gone` hook is called once when the other closes or its
 * worker dies, also if it has already, and never for a move. Watches move with the connection. */
int ferry_watch(ferry_ctx *ctx, ferry_handle other);
void ferry_unwatch(ferry_ctx *ctx, ferry_handle other);

/* == Topics == */

/* Start and stop giving this handler the topic's messages, through its `encode` or `message` hook.
 * A name has at most 1,024 bytes. Subscriptions move with the connection. */
int ferry_subscribe(ferry_ctx *ctx, ferry_str topic);
void ferry_unsubscribe(ferry_ctx *ctx, ferry_str topic);

/* Sends values to every subscriber in the server, once, and in this sender's order. */
int ferry_publish(ferry_str topic, const ferry_out *values);

/* The same, except to that connection. */
int ferry_publish_except(ferry_str topic, const ferry_out *values, ferry_handle skipped);

/* == Actors == */

/* Registers a handler as a kind of actor: a connection with no socket, of which the server has one
 * for each key. It opens on its first message, has state, timers, subscriptions and a handle, and
 * moves at a reload. It ends by ferry_close, or after `idle_timeout` with no message unless that is
 * 0. `size` is sizeof(ferry_hooks). */
int ferry_actor(ferry_module *m, const char *kind, const ferry_hooks *hooks, size_t size,
                uint32_t idle_timeout);

/* The same with the hooks in place: FERRY_ACTOR(m, "room", 60000, .open = room_open). */
#define FERRY_ACTOR(m, kind, idle_timeout, ...)                                                    \
    ferry_actor(m, kind, &(const ferry_hooks){__VA_ARGS__}, sizeof(ferry_hooks), idle_timeout)

/* Has that actor started with the server, and again after a crash: at once the first time, and
 * after a growing delay if it keeps crashing. It has no idle timeout. */
int ferry_actor_singleton(ferry_module *m, const char *kind, const char *key);

/* Each runs a task beside the actor, as ferry_tell and ferry_ask do, and starts it if need be. A
 * key has at most 1,024 bytes. */
int ferry_actor_tell(const char *kind, ferry_str key, const char *task, const ferry_out *args);
ferry_future ferry_actor_ask(const char *kind, ferry_str key, const char *task,
                             const ferry_out *args);

/* This actor's key; empty for a connection. */
ferry_str ferry_actor_key(const ferry_ctx *ctx);

/* Whether this actor is starting afresh because its worker crashed. */
bool ferry_actor_was_reset(const ferry_ctx *ctx);

/* == The table == */

/* One hash map for the whole server, which outlasts reloads, upgrades and crashes. Each function is
 * atomic, and never waits for another worker. Keys and values are any bytes.
 *
 * A key that is missing or has expired is FERRY_EUNKNOWN. A key and value that together pass
 * `table_entry_size` are FERRY_ETOOBIG. A new key past `table_capacity` is FERRY_EFULL: nothing is
 * ever evicted. A `ttl` is how long the key is to last, with 0 for ever. */

/* A `ttl` that leaves the key's expiry as it is. */
#define FERRY_TTL_KEEP UINT64_MAX

/* Gives a copy of the value, valid until the next ferry_table_get returns. */
int ferry_table_get(ferry_str key, ferry_str *value);

/* Adds the key, or replaces its value. */
int ferry_table_set(ferry_str key, ferry_str value, uint64_t ttl);

/* The same if the value is now `expected`, or with NULL if the key is missing. FERRY_ECONFLICT
 * otherwise. */
int ferry_table_compare_set(ferry_str key, const ferry_str *expected, ferry_str value,
                            uint64_t ttl);

/* Adds to a value that is a 64-bit integer in decimal, and gives the sum unless `sum` is NULL. A
 * missing key starts from 0 and gets the `ttl`; any other keeps its expiry. FERRY_EARGS if the
 * value is not such a number, or the sum would not be. */
int ferry_table_increment(ferry_str key, int64_t amount, uint64_t ttl, int64_t *sum);

/* Removes the key. */
int ferry_table_delete(ferry_str key);

/* Change and tell how long the key is to last. */
int ferry_table_expire(ferry_str key, uint64_t ttl);
int ferry_table_ttl(ferry_str key, uint64_t *ttl);

/* A hint that up to 32 keys are about to be used, so that the waits for their memory overlap. */
void ferry_table_prefetch(const ferry_str *keys, size_t count);

/* == Outbound connections == */

/* An outbound connection has a name, which is its owner's own. It moves with its owner, and is
 * closed, as by ferry_close, when the owner closes. With NULL for an owner it belongs to this
 * worker: it never moves, and is closed when the worker has finished. */

/* Connects to a URL of the form that listeners have. The pipeline is "SCHEME-client" if there is
 * one, and else "SCHEME". It opens at once, and its output waits for the socket. The future
 * succeeds with nil when that is there; a failure also goes to the pipeline's `error` hooks. If the
 * name has a connection to that URL already, this is its future. One to another URL is closed. */
ferry_future ferry_connect(ferry_ctx *owner, const char *name, const char *url);

/* The last handler of the open connection that has that name, or NULL. `owner` may be any handler
 * of the owning connection. The result lasts until the callback returns: look it up each time. */
ferry_ctx *ferry_outbound(ferry_ctx *owner, const char *name);

/* The handler that owns this outbound connection; NULL if none does, or it has closed. */
ferry_ctx *ferry_owner(ferry_ctx *ctx);

/* Fails the registration if the URL is malformed. It looks up neither the host nor the pipeline. */
int ferry_check_url(ferry_module *m, const char *url);

/* == Foreign descriptors == */

/* What a descriptor is ready for. An error or a hang-up counts as all that was asked for. */
enum { FERRY_READABLE = 1, FERRY_WRITABLE = 2 };

/* Runs on the loop, in each turn for as long as the descriptor is ready. */
typedef void ferry_poll_fn(ferry_ctx *ctx, int fd, int events, void *arg);

/* Starts to watch a descriptor that the module owns, or changes the watch; no `events` end it. With
 * a `ctx` the callback counts as that handler's, and the watch ends when the handler closes or
 * moves away. A descriptor never moves: close it in the state's `release`, and open a new one in
 * `moved`. */
int ferry_poll(ferry_ctx *ctx, int fd, int events, ferry_poll_fn *ready, void *arg);

/* Ends the watch, if there is one. Call it before closing the descriptor. */
void ferry_poll_stop(int fd);

/* == Metrics == */

/* A module's own number in `ferry status` and /metrics. Each worker keeps its share of it. */
typedef struct ferry_metric ferry_metric;

/* Each registers a metric, or returns NULL and fails the registration. A name is a letter and then
 * letters, digits or "_"; it neither starts with "ferry_" nor ends in "_total". A counter's total
 * outlasts reloads, upgrades and crashes. A gauge is the sum of the living workers' shares. */
ferry_metric *ferry_counter(ferry_module *m, const char *name, const char *help);
ferry_metric *ferry_gauge(ferry_module *m, const char *name, const char *help);

/* Adds to this worker's share. A negative amount is FERRY_EINVAL for a counter. */
int ferry_metric_add(ferry_metric *metric, int64_t amount);

/* Sets this worker's share of a gauge. */
int ferry_metric_set(ferry_metric *gauge, int64_t value);

/* == MessagePack-RPC == */

/* Registers a method, which serves requests and notifications on the I/O loop. */
int ferry_method(ferry_module *m, const char *name, ferry_fn *fn, void *arg);

/* The same, run in a task worker. */
int ferry_blocking_method(ferry_module *m, const char *name, ferry_fn *fn, void *arg);

/* Calls a method over an outbound "rpc" connection. The future takes the result, or the server's
 * error. It fails with FERRY_ELOST if the connection ends first, FERRY_EBUSY past `max_calls`, and
 * FERRY_ETIMEOUT after `task_timeout`. The server's notifications go to the `message` hook of a
 * later handler or else of the owner, with the method as the topic. */
ferry_future ferry_rpc_call(ferry_ctx *ctx, const char *method, const ferry_out *args);

/* Sends the notification [2, method, [args...]] on an RPC connection. */
int ferry_notify(ferry_ctx *ctx, const char *method, const ferry_out *args);

/* The same through a handle. */
int ferry_send_notification(ferry_handle to, const char *method, const ferry_out *args);

/* == HTTP == */

/* Registers a route of the pipeline "http". A pattern is a path, with a method before it unless it
 * serves all: "GET /users/{id}", "/files/{path...}". The route runs once the body is whole, and its
 * reply is the response's body. FERRY_EARGS gives 400, FERRY_EBUSY 503, FERRY_ETIMEOUT 504, and any
 * other failure 500. */
int ferry_route(ferry_module *m, const char *pattern, ferry_fn *fn, void *arg);

/* The same, run in a task worker. */
int ferry_blocking_route(ferry_module *m, const char *pattern, ferry_fn *fn, void *arg);

/* The same for a body of any size, which `handler` reads piece by piece before `fn` runs. The
 * handler must be registered already. It is on the connection until the response ends. */
int ferry_upload_route(ferry_module *m, const char *pattern, const char *handler, ferry_fn *fn,
                       void *arg);

/* Registers a check for every request at or below the pattern. Guards run in the order registered,
 * before the body is read, and may await. A guard that neither passes nor sets a status gives 403.
 */
int ferry_guard(ferry_module *m, const char *pattern, ferry_fn *fn, void *arg);

/* In a guard: lets the request go on, with the headers and notes that have been set. */
int ferry_http_pass(ferry_call *call);

/* Parts of the request. What is absent has a NULL pointer. The target is as it was sent; the path,
 * parameters, and query and form values are decoded. A name that repeats gives its first value. */
ferry_str ferry_http_method(const ferry_call *call);
ferry_str ferry_http_target(const ferry_call *call);
ferry_str ferry_http_path(const ferry_call *call);
ferry_str ferry_http_param(const ferry_call *call, const char *name);
ferry_str ferry_http_query(const ferry_call *call, const char *name);
ferry_str ferry_http_header(const ferry_call *call, const char *name);
ferry_str ferry_http_cookie(const ferry_call *call, const char *name);
ferry_str ferry_http_body(const ferry_call *call);
ferry_str ferry_http_form(const ferry_call *call, const char *name);

/* Steps through all headers, from `*cursor` = 0. Returns false after the last. */
bool ferry_http_next_header(const ferry_call *call, size_t *cursor, ferry_str *name,
                            ferry_str *value);

/* ferry_peer_address, for a blocking route too. */
const char *ferry_http_peer_address(const ferry_call *call);

/* Set and get a value that stays with the request, such as the user that a guard has found. */
int ferry_http_set_note(ferry_call *call, const char *key, ferry_str value);
ferry_str ferry_http_note(const ferry_call *call, const char *key);

/* Sets the response's status, which is 200 otherwise. */
int ferry_http_set_status(ferry_call *call, int status);

/* Adds a header. A control character in it, Content-Length or Transfer-Encoding is FERRY_EINVAL,
 * and makes the response a 500. */
int ferry_http_set_header(ferry_call *call, const char *name, ferry_str value);

/* Sets the status, and Content-Type unless `type` is NULL, and appends to the body. */
int ferry_http_respond(ferry_call *call, int status, const char *type, ferry_str body);

/* Sends the head now, and adds a handler whose writes are the body, `length` bytes or with -1 any
 * number. Returns its context, or NULL if there is nothing left to do, as for HEAD; return 0 either
 * way. A stream moves with its connection. */
ferry_ctx *ferry_http_stream(ferry_call *call, const char *handler, int64_t length);

/* Ends the streamed response, and removes its handler. */
int ferry_http_end(ferry_ctx *ctx);

/* Streams a topic as Server-Sent Events; call it again for more topics. Each message is the data,
 * and optionally an event name and an id. Returns what ferry_http_stream does. */
ferry_ctx *ferry_http_events(ferry_call *call, ferry_str topic);

/* The request that an upload's or a stream's handler serves, or that a WebSocket's is opening for;
 * otherwise NULL. It is valid until the next call, and cannot be awaited. */
ferry_call *ferry_http_request(ferry_ctx *ctx);

/* == WebSocket == */

/* Registers a route that accepts WebSockets for a handler, which must be registered already. */
int ferry_websocket_route(ferry_module *m, const char *pattern, const char *handler);

/* In a route: makes the connection a WebSocket, and adds the handler. Each message that it reads or
 * writes is one WebSocket message. Returns its context, or NULL if the request has been refused;
 * return 0 either way. */
ferry_ctx *ferry_websocket_accept(ferry_call *call, const char *handler);

/* Before accepting: chooses that subprotocol if the client offers it and none is chosen yet. */
bool ferry_websocket_protocol(ferry_call *call, const char *protocol);

/* Before accepting: allows pages of another origin, such as "https://example.com", or "*". */
void ferry_websocket_allow_origin(ferry_call *call, const char *origin);

/* Inside `read`: FERRY_STRING for a text message, and FERRY_BINARY for a binary one. */
ferry_kind ferry_websocket_kind(const ferry_ctx *ctx);

/* Sets the kind of message that ferry_write and ferry_send make: FERRY_STRING at first, which must
 * be UTF-8, or FERRY_BINARY. The message being read keeps its own kind if it is written back. */
int ferry_websocket_set_kind(ferry_ctx *ctx, ferry_kind kind);

/* Sends one message of that kind. */
int ferry_websocket_send(ferry_ctx *ctx, ferry_kind kind, ferry_str bytes);

/* Start and stop sending a topic straight to the client. Each published value is one message: text
 * for a string, and otherwise binary. It is framed once for all subscribers in a worker. */
int ferry_websocket_subscribe(ferry_ctx *ctx, ferry_str topic);
void ferry_websocket_unsubscribe(ferry_ctx *ctx, ferry_str topic);

/* Closes with that code, and a reason that is cut to 123 bytes. ferry_close sends 1000. */
int ferry_websocket_close(ferry_ctx *ctx, int code, const char *reason);

/* Inside `close`: the code, from whichever side closed first; 1005 if it gave none, and 1006 if the
 * connection just ended. `reason` may be NULL. */
int ferry_websocket_close_code(ferry_ctx *ctx, ferry_str *reason);

#pragma GCC visibility pop

/* What follows is not API. A call into the server costs more than reading a small value does, so C
 * and C++ read the short forms in place, and call the function of the same name for all else. The
 * layouts that this needs are part of the ABI. Define FERRY_NO_INLINE to call every time. */

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

struct ferry_in {
    const uint8_t *at, *end; /* equal after an error, so that reads need only one check */
    int error;
};

/* The kind of value that starts with this byte. */
static inline ferry_kind ferry_kind_of_(uint8_t first) {
    if (first < 0x80 || first >= 0xe0) return FERRY_INT;
    if (first < 0xa0) return first < 0x90 ? FERRY_MAP : FERRY_ARRAY;
    if (first < 0xc0) return FERRY_STRING;
    if (first < 0xc4) return first == 0xc0 ? FERRY_NIL : first == 0xc1 ? FERRY_END : FERRY_BOOL;
    if (first < 0xca) return first < 0xc7 ? FERRY_BINARY : FERRY_EXT;
    if (first < 0xd4) return first < 0xcc ? FERRY_FLOAT : FERRY_INT;
    if (first < 0xdc) return first < 0xd9 ? FERRY_EXT : FERRY_STRING;
    return first < 0xde ? FERRY_ARRAY : FERRY_MAP;
}

static inline uint32_t ferry_load32_(const uint8_t *at) {
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static inline const uint8_t *ferry_step_(ferry_in *in, ptrdiff_t length) {
    in->at += length;
    return in->at - length;
}

/* Steps over an integer from 0 to INT32_MAX, which fits every type, or returns -1. */
static inline int32_t ferry_short_integer_(ferry_in *in) {
    const uint8_t *at = in->at;
    ptrdiff_t left = in->end - at;
    if (__builtin_expect(left >= 1 && at[0] < 0x80, 1)) return *ferry_step_(in, 1);
    if (left >= 3 && at[0] == 0xcd) return ferry_step_(in, 3)[1] << 8 | at[2];
    if (left >= 2 && at[0] == 0xcc) return ferry_step_(in, 2)[1];
    if (left >= 5 && at[0] == 0xce && at[1] < 0x80)
        return (int32_t)ferry_load32_(ferry_step_(in, 5) + 1);
    return -1;
}

#ifndef FERRY_NO_INLINE

#define FERRY_INTEGER_(name, type)                                                                 \
    static inline type name##_(ferry_in *in) {                                                     \
        int32_t value = ferry_short_integer_(in);                                                  \
        return value >= 0 ? (type)value : name(in);                                                \
    }
FERRY_INTEGER_(ferry_get_i32, int32_t)
FERRY_INTEGER_(ferry_get_i64, int64_t)
FERRY_INTEGER_(ferry_get_u32, uint32_t)
FERRY_INTEGER_(ferry_get_u64, uint64_t)

static inline ferry_kind ferry_peek_(const ferry_in *in) {
    return in->at == in->end ? FERRY_END : ferry_kind_of_(*in->at);
}

static inline bool ferry_get_bool_(ferry_in *in) {
    return in->at != in->end && (*in->at | 1) == 0xc3 ? *in->at++ == 0xc3 : ferry_get_bool(in);
}

static inline double ferry_get_double_(ferry_in *in) {
    uint64_t bits;
    double value;
    if (in->end - in->at < 9 || *in->at != 0xcb) return ferry_get_double(in);
    bits = (uint64_t)ferry_load32_(in->at + 1) << 32 | ferry_load32_(in->at + 5);
    __builtin_memcpy(&value, &bits, sizeof value);
    in->at += 9;
    return value;
}

static inline ferry_str ferry_get_str_(ferry_in *in) {
    const uint8_t *at = in->at;
    ptrdiff_t left = in->end - at, head = 1, length = left;
    ferry_str text;
    if (left >= 1 && at[0] >> 5 == 5) {
        length = at[0] & 31;
    } else if (left >= 2 && (at[0] == 0xd9 || at[0] == 0xc4)) {
        head = 2;
        length = at[1];
    }
    if (__builtin_expect(head + length > left, 0)) return ferry_get_str(in);
    text.ptr = (const char *)ferry_step_(in, head + length) + head;
    text.len = (size_t)length;
    return text;
}

static inline uint32_t ferry_get_array_(ferry_in *in) {
    ptrdiff_t left = in->end - in->at;
    bool is_short = left && *in->at >> 4 == 9 && (*in->at & 15) < left;
    return is_short ? *in->at++ & 15U : ferry_get_array(in);
}

static inline uint32_t ferry_get_map_(ferry_in *in) {
    ptrdiff_t left = in->end - in->at;
    bool is_short = left && *in->at >> 4 == 8 && 2 * (*in->at & 15) < left;
    return is_short ? *in->at++ & 15U : ferry_get_map(in);
}

static inline int ferry_end_(ferry_in *in) {
    return __builtin_expect(in->at == in->end, 1) ? in->error : ferry_end(in);
}

/* A call begins with its reader, and then a pointer to its writer. */
static inline ferry_in *ferry_args_(ferry_call *call) {
    return (ferry_in *)call;
}

static inline ferry_out *ferry_reply_(ferry_call *call) {
    return *(ferry_out **)(ferry_args_(call) + 1);
}

#define ferry_peek(...) ferry_peek_(__VA_ARGS__)
#define ferry_get_bool(...) ferry_get_bool_(__VA_ARGS__)
#define ferry_get_i32(...) ferry_get_i32_(__VA_ARGS__)
#define ferry_get_i64(...) ferry_get_i64_(__VA_ARGS__)
#define ferry_get_u32(...) ferry_get_u32_(__VA_ARGS__)
#define ferry_get_u64(...) ferry_get_u64_(__VA_ARGS__)
#define ferry_get_double(...) ferry_get_double_(__VA_ARGS__)
#define ferry_get_str(...) ferry_get_str_(__VA_ARGS__)
#define ferry_get_array(...) ferry_get_array_(__VA_ARGS__)
#define ferry_get_map(...) ferry_get_map_(__VA_ARGS__)
#define ferry_end(...) ferry_end_(__VA_ARGS__)
#define ferry_args(...) ferry_args_(__VA_ARGS__)
#define ferry_reply(...) ferry_reply_(__VA_ARGS__)

#endif

#ifdef __cplusplus
#pragma GCC diagnostic pop
}
#endif
#endif
