/* TLS on a connection. It stands between the connection's bytes and its transport, so everything
 * else sees plaintext: limits, water marks and futures count that. */
#pragma once

#include "worker/connection/conn.h"

enum { TUNNEL_LARGEST_READ = 256 * 1024 };

/* Gives it a tunnel with no keys yet, unless it has one. */
void tunnel_add(conn *c);

/* See worker/tls/parcel.h. tunnel_unpack closes the parcel, and returns the socket or -1. */
int tunnel_unpack(conn *c, int parcel, problem *why);
int tunnel_pack(const conn *c, int socket);

/* For a move: whether it has a tunnel, and what that holds besides the keys. Its output is first.
 */
void tunnel_save(const conn *c, ferry_out *out);
void tunnel_restore(conn *c, ferry_in *in);

/* In place of conn_received and conn_received_end. */
void tunnel_received(conn *c, ferry_str bytes);
void tunnel_received_end(conn *c);

/* In place of the transport's `send`. Bytes count as sent once all of their records are. */
ssize_t tunnel_send(conn *c, ferry_str bytes);

/* Sends close_notify, or the rest of it. Returns 1 once it has gone, 0 if the transport is full,
 * and a negative number if it is broken. */
int tunnel_end(conn *c);

/* These are harmless for a connection with no tunnel. */
size_t tunnel_buffered(const conn *c);
const char *tunnel_detail(const conn *c, const char *name);
void tunnel_close(conn *c); /* the details stay */
void tunnel_free(conn *c);
