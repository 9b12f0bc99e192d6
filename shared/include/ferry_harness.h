/* Runs a module inside a test program, with no socket, no other process and no real time. Link the
 * test with the module's sources and libferry_harness. One harness runs at a time.
 *
 * The pipeline, futures, tasks and moves are the server's own code. Each function below returns
 * when the worker has nothing more to do. Tasks run in this process, one after another.
 *
 * There are no outbound connections and no watches on descriptors: ferry_connect and ferry_poll
 * fail with FERRY_EROLE. Test the handlers of an outbound pipeline through ferry_client_connect. */
#ifndef FERRY_HARNESS_H
#define FERRY_HARNESS_H

#include <ferry.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The client's end of a connection. */
typedef struct ferry_client ferry_client;

/* Registers the module, usually ferry_module_init, and runs its start hooks. `settings` is NULL, or
 * strings such as "max_message=1KiB" and "settings.greeting=hello" and then NULL. Stop the harness
 * even if this fails. */
int ferry_harness_start(int (*init)(ferry_module *m), const char *const *settings);

/* Closes every connection, runs the stop hooks, and frees the clients. */
void ferry_harness_stop(void);

/* Why the last function failed. */
const char *ferry_harness_error(void);

/* Lets time pass, and fires each timer at its own moment. */
void ferry_harness_advance(uint64_t duration);

/* Moves every connection onto the code of `init`, through `save` and `restore`. On failure, which
 * includes a connection that is held by a pending future, the old code serves on. */
int ferry_harness_reload(int (*init)(ferry_module *m), bool force);

/* Opens a connection to a pipeline. NULL, and an error, if there is none of that name. */
ferry_client *ferry_client_connect(const char *pipeline);

/* Sends bytes, as one read. They wait for as long as the connection is not reading. */
void ferry_client_send(ferry_client *client, ferry_str bytes);

/* Half-closes, and resets. */
void ferry_client_end(ferry_client *client);
void ferry_client_reset(ferry_client *client);

/* Takes what the connection has sent since the last time, valid until the next. */
ferry_str ferry_client_take(ferry_client *client);

/* Plays a slow reader: the socket takes that many more bytes. SIZE_MAX, as at first, is no limit.
 */
void ferry_client_allow(ferry_client *client, size_t bytes);

/* Whether the server has ended its output, and whether it has closed the socket. */
bool ferry_client_sees_end(const ferry_client *client);
bool ferry_client_is_closed(const ferry_client *client);

/* Calls a method on an RPC connection, and lets time pass until the reply comes. Returns a reader
 * over the result, valid until the next take or call. For an RPC error the reader has failed, and
 * ferry_harness_error has the text. */
ferry_in *ferry_client_call(ferry_client *client, const char *method, const ferry_out *args);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
