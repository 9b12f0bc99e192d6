/* The events that a server counts. New ones go at the end, so that totals survive an upgrade. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define COUNTERS(X)                                                                                \
    X(connections_accepted, "Connections accepted")                                                \
    X(connections_taken_back, "New connections taken back from a dead or stalled worker")          \
    X(connections_dropped, "New connections closed before a worker served them")                   \
    X(connections_lost, "Connections lost in a worker's crash")                                    \
    X(connections_moved, "Connections and actors moved to another worker")                         \
    X(closed_idle, "Connections closed by idle_timeout")                                           \
    X(closed_error, "Connections closed by an error that no handler took")                         \
    X(closed_max_output, "Connections closed by max_output")                                       \
    X(closed_max_worker_buffers, "Connections closed by max_worker_buffers")                       \
    X(closed_deadline, "Connections cut by close_timeout, stop_timeout or drain_timeout")          \
    X(accept_pauses, "Times that accepting paused for lack of room or descriptors")                \
    X(messages_too_big, "Messages refused by max_message or max_depth")                            \
    X(messages_malformed, "Messages refused as malformed")                                         \
    X(flushes, "Writes to sockets")                                                                \
    X(calls, "Methods and routes called")                                                          \
    X(calls_failed, "Calls that ended in a failure")                                               \
    X(tasks_submitted, "Tasks submitted")                                                          \
    X(tasks_run, "Tasks started")                                                                  \
    X(tasks_busy, "Tasks refused because the queue was full")                                      \
    X(tasks_timed_out, "Tasks that passed their deadline")                                         \
    X(tasks_cancelled, "Tasks cancelled")                                                          \
    X(tasks_lost, "Tasks whose worker died while running them")                                    \
    X(failures_unheard, "Failed futures that nobody listened to")                                  \
    X(worker_crashes, "Workers that ended without being told to")                                  \
    X(worker_stalls, "Times that an I/O loop stalled")                                             \
    X(turns_slow, "Turns of an I/O or TLS loop that took 10 ms or more")                           \
    X(worker_renewals, "Workers renewed by max_worker_memory")                                     \
    X(reloads, "Reloads, rollbacks and upgrades that succeeded")                                   \
    X(reloads_failed, "Reloads, rollbacks and upgrades that failed")                               \
    X(bus_messages, "Messages that modules have sent to handles, topics and actors")               \
    X(bus_refused, "Messages and handles refused for lack of room")                                \
    X(closed_overrun, "Connections closed because their worker fell a whole bus_size behind")      \
    X(http_client_errors, "HTTP responses with a 4xx status")                                      \
    X(http_server_errors, "HTTP responses with a 5xx status")                                      \
    X(http_timeouts, "HTTP requests that did not arrive in time")                                  \
    X(closed_ping, "WebSockets closed for not answering a ping")                                   \
    X(tls_handshakes, "TLS handshakes that succeeded")                                             \
    X(tls_resumptions, "TLS handshakes that resumed a session")                                    \
    X(tls_handshakes_failed, "TLS handshakes that failed or passed handshake_timeout")             \
    X(proxy_headers_refused, "Connections closed for lack of a valid PROXY protocol header")       \
    X(table_full, "New keys refused by table_capacity")                                            \
    X(table_too_big, "Entries refused by table_entry_size")                                        \
    X(log_lines_lost, "Log lines that their destination did not take")                             \
    X(log_lines_limited, "Log lines left out by log_rate or as repeats")                           \
    X(connects, "Outbound connections made")                                                       \
    X(connects_failed, "Outbound connections that could not be made")

#define COUNTER_ENUM(name, help) COUNTER_##name,
typedef enum counter { COUNTERS(COUNTER_ENUM) COUNTER_COUNT } counter;

enum { COUNTER_ROOM = 128 };
_Static_assert((int)COUNTER_COUNT <= (int)COUNTER_ROOM, "the shared layout has room for all");

/* Each set has one writer, so adding needs no locked instruction. */
typedef struct counters {
    _Atomic uint64_t value[COUNTER_ROOM];
} counters;

static inline void counters_add(counters *set, counter which, uint64_t amount) {
    uint64_t value = atomic_load_explicit(&set->value[which], memory_order_relaxed);
    atomic_store_explicit(&set->value[which], value + amount, memory_order_relaxed);
}
