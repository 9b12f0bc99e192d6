/* One listener's TLS settings and certificates, ready for handshakes. The master makes a site to
 * learn whether the files are good, and each TLS worker makes its own from the same bytes. */
#pragma once

#include "shared/config/config.h"
#include "shared/tls/libssl.h"

enum { SITE_TICKET_KEY_BYTES = 80 };

typedef struct site site;

/* `files` has the content of each certificate and its key in turn, and then of each client CA. */
site *site_new(const listener_config *l, ferry_in *files, problem *p);

site *site_hold(site *s);
void site_release(site *s); /* NULL is harmless */

/* Sessions resume wherever the key, the listener's id and its rules for clients are the same. */
void site_share_sessions(site *s, ferry_str ticket_key, uint32_t listener_id);

/* The server's side of a new connection, or NULL. Hold the site until the handshake is over. */
SSL *site_accept(site *s);

const limits *site_limits(const site *s);

/* Whether the certificate at that place in the settings is past its last day. */
bool site_has_expired(const site *s, size_t index);
