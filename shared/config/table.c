/* Every setting: its name, type, bounds, default and description. */
#include "shared/base/must.h"
#include "shared/base/text.h"
#include "shared/config/setting.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define SECOND UINT64_C(1000)
#define DAY (86400 * SECOND)

#define SERVER(field, kind) .name = #field, .offset = offsetof(config, field), .type = (kind)
#define LISTENER(field, kind)                                                                      \
    .name = #field, .offset = offsetof(config, limits.field), .type = (kind), .per_listener = true
#define WITHIN(low, high) .least = (low), .most = (high)
#define ONE_OF(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

const setting settings[] = {
    {SERVER(workers, SETTING_COUNT), WITHIN(1, 256), .initial = "1", .flag = "--workers",
     .automatic = "one for each CPU", .section = "Server",
     .description = "I/O workers, each with one event loop"},
    {SERVER(task_workers, SETTING_COUNT), WITHIN(0, 256), .initial = "1", .flag = "--task-workers",
     .automatic = "one for each CPU, at least 2", .description = "Workers for code that may block"},
    {SERVER(tls_workers, SETTING_COUNT), WITHIN(1, 256), .initial = "1", .flag = "--tls-workers",
     .automatic = "one for each CPU",
     .description = "Workers that make TLS handshakes, started only if TLS is used"},
    {SERVER(certificate, SETTING_PATH), .flag = "--certificate",
     .description = "The PEM certificate chain of TLS listeners that name none"},
    {SERVER(key, SETTING_PATH), .flag = "--key",
     .description = "Its private key, unless that is in the same file"},
    {SERVER(control, SETTING_PATH), .flag = "--control", .needs_restart = true,
     .automatic = "private to the user", .description = "The socket that takes commands"},
    {SERVER(admin, SETTING_URL), .flag = "--admin", .needs_restart = true,
     .description = "Where to serve /metrics, /healthz and /readyz"},
    {SERVER(watch, SETTING_BOOL), .initial = "false", .flag = "--watch", .needs_restart = true,
     .description = "Reload when a module, a certificate or the configuration file changes"},
    {SERVER(log_level, SETTING_ENUM), ONE_OF("debug", "info", "warn", "error"), .initial = "info",
     .flag = "--log-level", .description = "The least important lines to log"},
    {SERVER(log_format, SETTING_ENUM), ONE_OF("text", "json"), .initial = "text",
     .flag = "--log-format", .needs_restart = true, .description = "How a line is written"},
    {SERVER(log_file, SETTING_PATH), .flag = "--log-file", .needs_restart = true,
     .description = "The file to log to, in place of stderr"},
    {SERVER(log_rate, SETTING_COUNT), WITHIN(1, GIB), .initial = "1000", .zero = "no limit",
     .description = "Lines of each level that a worker's modules may log in a second"},
    {SERVER(user, SETTING_USER), .flag = "--user", .needs_restart = true,
     .description = "Whom the workers run as, when root starts the server"},
    {SERVER(dispatch, SETTING_ENUM), ONE_OF("least-connections", "round-robin"),
     .initial = "least-connections", .description = "How a new connection's worker is chosen"},

    {LISTENER(max_message, SETTING_SIZE), WITHIN(1, 512 * MIB), .initial = "16MiB",
     .section = "Connections", .description = "The largest payload of one message"},
    {LISTENER(max_depth, SETTING_COUNT), WITHIN(1, 1000), .initial = "64",
     .description = "How deep arrays and maps may nest in a message"},
    {LISTENER(max_calls, SETTING_COUNT), WITHIN(1, MIB), .initial = "1024",
     .description = "Calls in flight on a connection before its reading pauses"},
    {LISTENER(high_water, SETTING_SIZE), WITHIN(1, GIB), .initial = "256KiB",
     .description = "Unsent output above which a connection's reading pauses"},
    {LISTENER(low_water, SETTING_SIZE), WITHIN(0, GIB), .initial = "64KiB",
     .description = "Unsent output at which reading resumes"},
    {LISTENER(max_output, SETTING_SIZE), WITHIN(1, GIB), .initial = "64MiB",
     .description = "Unsent output above which a connection is closed"},
    {LISTENER(idle_timeout, SETTING_DURATION), WITHIN(1, 30 * DAY), .initial = "0",
     .zero = "the protocol's own limit, if it has one",
     .description = "How long a connection may go without traffic"},
    {LISTENER(close_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "30s",
     .description = "How long a closing connection may go without progress"},
    {LISTENER(peer_timeout, SETTING_DURATION), WITHIN(SECOND, DAY), .initial = "2m", .zero = "off",
     .description = "How long an idle TCP peer may be dead unnoticed. With output on its way to "
                    "it, net.ipv4.tcp_retries2 decides"},
    {LISTENER(backlog, SETTING_COUNT), WITHIN(1, MIB), .initial = "4096",
     .description = "Connections that wait to be accepted, up to net.core.somaxconn"},
    {LISTENER(proxy_protocol, SETTING_BOOL), .initial = "false",
     .description = "Whether each connection starts with a PROXY protocol header"},
    {LISTENER(handshake_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "10s",
     .description = "How long a PROXY header and a TLS handshake may take"},
    {LISTENER(tls_min_version, SETTING_ENUM), ONE_OF("1.2", "1.3"), .initial = "1.2",
     .description = "The oldest version of TLS that a client may use"},
    {LISTENER(client_certificate, SETTING_ENUM), ONE_OF("required", "optional"),
     .initial = "required",
     .description = "Whether a client needs a certificate, on a listener with a `client_ca`"},

    {LISTENER(max_head, SETTING_SIZE), WITHIN(256, 96 * KIB), .initial = "64KiB",
     .section = "HTTP and WebSocket", .description = "The largest request line and headers"},
    {LISTENER(head_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "30s",
     .description = "How long they may take from their first byte"},
    {LISTENER(access_log, SETTING_BOOL), .initial = "false",
     .description = "Log a line for each response"},
    {LISTENER(max_fragments, SETTING_COUNT), WITHIN(1, GIB), .initial = "65536",
     .description = "Fragments in one WebSocket message"},
    {LISTENER(ping_interval, SETTING_DURATION), WITHIN(1, DAY), .initial = "30s", .zero = "off",
     .description = "How long a WebSocket may be silent before a ping, and again before a close"},

    {SERVER(connect_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "10s",
     .section = "Outbound connections",
     .description = "How long resolving, connecting and a TLS handshake may take together"},
    {SERVER(outbound_ca, SETTING_PATH), .automatic = "the system's",
     .description = "A PEM file of the authorities that servers' certificates must come from"},

    {SERVER(max_connections, SETTING_COUNT), WITHIN(1, 16 * MIB), .initial = "0",
     .zero = "what the descriptor limit allows", .section = "Workers",
     .description = "Connections in one I/O worker"},
    {SERVER(max_worker_buffers, SETTING_SIZE), WITHIN(64 * KIB, 1024 * GIB), .initial = "1GiB",
     .description = "Input and output held by one I/O worker"},
    {SERVER(max_worker_memory, SETTING_SIZE), WITHIN(MIB, 1024 * GIB), .initial = "0",
     .zero = "no limit", .description = "Resident memory above which a worker is renewed"},
    {SERVER(module_copies, SETTING_PATH),
     .description = "A folder to copy modules to and load them from, for perf and core dumps"},
    {SERVER(stall_skip, SETTING_DURATION), WITHIN(1, DAY), .initial = "100ms",
     .description = "How long a loop may stall before it gets no new connections"},
    {SERVER(stall_report, SETTING_DURATION), WITHIN(1, DAY), .initial = "1s",
     .description = "How long a loop may stall before its backtrace is logged"},
    {SERVER(stall_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "30s",
     .description = "How long a loop may stall before its worker is replaced"},
    {SERVER(start_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "1m",
     .description = "How long a worker may take to start"},
    {SERVER(stop_timeout, SETTING_DURATION), WITHIN(1, DAY), .initial = "35s",
     .description = "How long a graceful stop may take"},
    {SERVER(drain_timeout, SETTING_DURATION), WITHIN(1, 30 * DAY), .initial = "1m",
     .description = "How long a connection that cannot move stays on the old code"},

    {SERVER(bus_size, SETTING_SIZE), WITHIN(64 * KIB, GIB), .initial = "8MiB",
     .needs_restart = true, .section = "Messages between workers",
     .description = "How far a worker may fall behind in reading the bus"},
    {SERVER(max_handles, SETTING_COUNT), WITHIN(16, 16 * MIB), .initial = "1048576",
     .needs_restart = true,
     .description = "Actors, and connections with a handle, in the whole server"},

    {SERVER(task_queue, SETTING_COUNT), WITHIN(16, MIB), .initial = "8192", .section = "Tasks",
     .description = "Tasks that one worker may have outstanding"},
    {SERVER(when_full, SETTING_ENUM), ONE_OF("reject", "wait"), .initial = "reject",
     .description = "Whether a task that finds the queue full fails at once or waits for room"},
    {SERVER(task_timeout, SETTING_DURATION), WITHIN(1, 30 * DAY), .initial = "30s",
     .description = "A task's deadline"},
    {SERVER(task_grace, SETTING_DURATION), WITHIN(1, DAY), .initial = "5s",
     .description = "How long a task may run past its deadline before its worker is replaced"},

    {SERVER(table_capacity, SETTING_COUNT), WITHIN(1, 32000000), .initial = "250000",
     .needs_restart = true, .section = "Table", .description = "Keys that the shared table holds"},
    {SERVER(table_entry_size, SETTING_SIZE), WITHIN(32, MIB), .initial = "2KiB",
     .needs_restart = true, .description = "The most that one key and its value take together"},
};

const size_t setting_count = COUNT_OF(settings);
_Static_assert(COUNT_OF(settings) <= SETTINGS_MOST, "SETTINGS_MOST is too small");

const setting *setting_find(ferry_str name) {
    for (size_t i = 0; i < setting_count; i++)
        if (text_equal(name, text_from(settings[i].name))) return &settings[i];
    return NULL;
}

const tls_list tls_lists[] = {{"certificate", offsetof(tls_config, certificates), true},
                              {"key", offsetof(tls_config, keys), true},
                              {"client_ca", offsetof(tls_config, client_ca), true},
                              {"alpn", offsetof(tls_config, alpn), false},
                              {0}};

const tls_list *tls_list_find(ferry_str name) {
    for (const tls_list *each = tls_lists; each->name; each++)
        if (text_equal(name, text_from(each->name))) return each;
    return NULL;
}
