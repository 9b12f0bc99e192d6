/* A server's configuration, checked and with every default filled in. Sizes are bytes, and times
 * are milliseconds. */
#pragma once

#include "shared/base/problem.h"

#include <sys/socket.h>

/* What the top level sets for all listeners, and each listener may set for itself. */
typedef struct limits {
    uint64_t max_message;
    uint64_t max_depth;
    uint64_t max_calls;
    uint64_t high_water, low_water;
    uint64_t max_output;
    uint64_t idle_timeout;  /* 0: the protocol's own default, which for most is none */
    uint64_t close_timeout; /* how long a closing connection may go without progress */
    uint64_t peer_timeout;  /* how long a dead TCP peer goes unnoticed */
    uint64_t backlog;
    uint64_t proxy_protocol;
    uint64_t handshake_timeout;
    uint64_t tls_min_version;    /* a tls_version */
    uint64_t client_certificate; /* a client_certificate_policy */
    uint64_t max_head, head_timeout, access_log;
    uint64_t max_fragments, ping_interval;
} limits;

typedef enum tls_version { TLS_VERSION_1_2, TLS_VERSION_1_3 } tls_version;
typedef enum client_certificate_policy {
    CLIENT_CERTIFICATE_REQUIRED,
    CLIENT_CERTIFICATE_OPTIONAL
} client_certificate_policy;

typedef struct text_list {
    char **item;
    size_t count;
} text_list;

/* The files are named here, and only a snapshot has their content. */
typedef struct tls_config {
    bool enabled;
    text_list certificates, keys; /* in pairs */
    text_list client_ca, alpn;
} tls_config;

typedef struct listener_config {
    char *url;
    char *pipeline; /* the scheme, without its suffixes */
    char *origin;   /* where the user said it: "ferry.yaml:7" or "--listen" */
    struct sockaddr_storage address;
    socklen_t address_length;
    limits limits;
    tls_config tls;
} listener_config;

/* One scalar under a module's `settings`. Nested keys and list indexes are joined with dots. */
typedef struct module_setting {
    char *key, *value, *origin;
} module_setting;

typedef struct module_config {
    char *path; /* absolute */
    char *name; /* the file's name without ".so" */
    char *origin;
    module_setting *settings;
    size_t setting_count;
} module_config;

typedef enum dispatch_policy { DISPATCH_LEAST_CONNECTIONS, DISPATCH_ROUND_ROBIN } dispatch_policy;
typedef enum when_full_policy { WHEN_FULL_REJECT, WHEN_FULL_WAIT } when_full_policy;

typedef struct config {
    char *file; /* the absolute path of the YAML file, or NULL */
    module_config *modules;
    size_t module_count;
    listener_config *listeners;
    size_t listener_count;
    char *control;
    char *admin; /* a URL, or NULL */
    char *user, *log_file;
    char *module_copies;
    char *certificate, *key; /* for TLS listeners that name none */
    char *outbound_ca;
    uint64_t connect_timeout;
    uint64_t workers, task_workers, tls_workers;
    uint64_t dispatch;   /* a dispatch_policy */
    uint64_t log_level;  /* a ferry_level */
    uint64_t log_format; /* a log_format */
    uint64_t log_rate;
    uint64_t watch;
    limits limits;

    uint64_t max_connections;    /* for each worker; 0: what its descriptor limit allows */
    uint64_t max_worker_buffers; /* input and output held by one worker */
    uint64_t max_worker_memory;  /* 0: none */

    uint64_t task_queue; /* tasks that one worker may have outstanding */
    uint64_t when_full;  /* a when_full_policy */
    uint64_t task_timeout;
    uint64_t task_grace; /* how long a task may run past its deadline */

    uint64_t bus_size, max_handles;
    uint64_t table_capacity, table_entry_size;

    uint64_t stall_skip, stall_report, stall_timeout;
    uint64_t start_timeout, stop_timeout, drain_timeout;
} config;

/* Every default, no module and no listener. Worker counts are 1. */
config *config_new(void);
void config_free(config *c); /* NULL is harmless */

/* Each appends an entry, valid until the next, whose strings the configuration will free. It is
 * zeroed, except that a listener starts with the top level's limits. */
module_config *config_add_module(config *c);
module_setting *config_add_module_setting(module_config *m);
listener_config *config_add_listener(config *c);

/* Takes over the text. */
void text_list_add(text_list *list, char *text);

bool config_has_tls(const config *c);

/* For a listener that is in no configuration. */
void listener_config_fini(listener_config *l);

/* The control socket's path when none is given, which the caller frees. */
char *config_default_control(void);

/* Fails if `next` changes a setting that only a restart can change. */
int config_check_reload(const config *running, const config *next, problem *p);

/* A configuration travels by the settings' names, so another build of ferry can read it. */
int config_pack(const config *c, ferry_out *out);
config *config_unpack(ferry_in *in, problem *p);
