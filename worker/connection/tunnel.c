/* Records are opened into one buffer for the whole worker, and sealed in another. A connection
 * keeps only the start of a record that has not all arrived, and what its transport did not take.
 */
#include "worker/connection/tunnel.h"

#include "shared/base/text.h"
#include "shared/codec/reader.h"
#include "shared/ipc/descriptor.h"
#include "shared/log/log.h"
#include "worker/loop/turn.h"
#include "worker/tls/details.h"
#include "worker/tls/parcel.h"

#include <stdlib.h>

enum { SEAL_BYTES = 64 * 1024 };

typedef struct tunnel {
    tls_record_layer records;
    buffer partial, sealed;
    uint32_t covered; /* how much of the output `sealed` stands for */
    char *details;
} tunnel;

static char opened[TUNNEL_LARGEST_READ + TLS_RECORD_CONTENT], sealing[SEAL_BYTES];

void tunnel_add(conn *c) {
    if (!conn_tunnel(c)) conn_extras(c)->tunnel = must_alloc(sizeof(tunnel));
}

int tunnel_unpack(conn *c, int parcel, problem *why) {
    tunnel_add(c);
    tunnel *t = conn_tunnel(c);
    int socket = parcel_open(parcel, &t->records, &t->details, why);
    if (socket >= 0 && cipher_load(why)) fd_close(&socket);
    return socket;
}

int tunnel_pack(const conn *c, int socket) {
    return parcel_new(socket, &conn_tunnel(c)->records, conn_tunnel(c)->details);
}

void tunnel_save(const conn *c, ferry_out *out) {
    const tunnel *t = conn_tunnel(c);
    ferry_put_bool(out, t);
    if (!t) return;
    ferry_put_bin(out, buffer_bytes(&t->partial));
    ferry_put_bin(out, buffer_bytes(&t->sealed));
    ferry_put_uint(out, t->covered);
}

void tunnel_restore(conn *c, ferry_in *in) {
    if (!ferry_get_bool(in)) return;
    tunnel_add(c);
    tunnel *t = conn_tunnel(c);
    reader_append_string(in, &t->partial);
    reader_append_string(in, &t->sealed);
    t->covered = ferry_get_u32(in);
    if (t->covered > (buffer_length(&t->sealed) ? buffer_length(&c->output) : 0))
        reader_fail(in, FERRY_EARGS);
}

/* Sends what was left over, or else that much of `sealing`. Returns as tunnel_end does. */
static int tunnel_push(conn *c, tunnel *t, size_t length) {
    bool fresh = !buffer_length(&t->sealed);
    ferry_str bytes = fresh ? (ferry_str){sealing, length} : buffer_bytes(&t->sealed);
    ssize_t sent = bytes.len ? c->transport->send(c, bytes) : 0;
    if (UNLIKELY(sent < 0)) return -1;
    if (sent) c->active_at = (uint32_t)turn_time;
    ferry_str rest = text_after(bytes, (size_t)sent);
    if (UNLIKELY(!fresh))
        buffer_consume(&t->sealed, (size_t)sent);
    else if (buffer_append(&t->sealed, rest.ptr, rest.len))
        return -1;
    return !rest.len;
}

ssize_t tunnel_send(conn *c, ferry_str bytes) {
    tunnel *t = conn_tunnel(c);
    size_t done = 0;
    while (done < bytes.len) {
        size_t length = 0;
        if (LIKELY(!buffer_length(&t->sealed))) {
            ferry_str rest = text_after(bytes, done);
            if (!(length = tls_record_seal(&t->records, &rest, sealing, sizeof sealing))) return -1;
            t->covered = (uint32_t)(bytes.len - done - rest.len);
        }
        int pushed = tunnel_push(c, t, length);
        if (UNLIKELY(pushed <= 0)) return pushed ? -1 : (ssize_t)done;
        done += t->covered;
        t->covered = 0;
    }
    return (ssize_t)done;
}

int tunnel_end(conn *c) {
    tunnel *t = conn_tunnel(c);
    return tunnel_push(c, t,
                       buffer_length(&t->sealed) ? 0 : tls_record_seal_alert(&t->records, sealing));
}

/* In TLS 1.3 a server may refuse us after our handshake has ended, and only its alert says why. */
static void tunnel_report(const conn *c, unsigned alert) {
    log_limited(conn_is_outbound(c) ? FERRY_WARN : FERRY_DEBUG,
                "TLS broke on the connection %s, with alert %u", conn_describe(c), alert);
}

void tunnel_received(conn *c, ferry_str bytes) {
    tunnel *t = conn_tunnel(c);
    if (UNLIKELY(c->deaf)) {
        conn_received(c, bytes); /* it is thrown away, so it need not be opened */
        return;
    }
    MUST(bytes.len <= TUNNEL_LARGEST_READ);
    size_t length = tls_record_open(&t->records, &t->partial, bytes, opened);
    if (LIKELY(length)) conn_received(c, (ferry_str){opened, length});
    if (UNLIKELY(t->records.input == TLS_RECORD_INPUT_BROKEN)) {
        tunnel_report(c, t->records.alert);
        if (!buffer_length(&t->sealed)) tunnel_end(c); /* if there is room for the alert */
        conn_abort(c);
    } else if (UNLIKELY(t->records.input == TLS_RECORD_INPUT_ENDED) && c->input_half == HALF_OPEN) {
        conn_received_end(c);
    }
}

/* Many peers send no close_notify, but none means to stop within a record. */
void tunnel_received_end(conn *c) {
    if (!c->deaf && buffer_length(&conn_tunnel(c)->partial))
        conn_abort(c);
    else if (c->input_half == HALF_OPEN)
        conn_received_end(c);
}

size_t tunnel_buffered(const conn *c) {
    const tunnel *t = conn_tunnel(c);
    return t ? (size_t)t->partial.capacity + t->sealed.capacity : 0;
}

const char *tunnel_detail(const conn *c, const char *name) {
    const tunnel *t = conn_tunnel(c);
    return t && t->details ? details_find(t->details, name) : NULL;
}

void tunnel_close(conn *c) {
    tunnel *t = conn_tunnel(c);
    if (!t) return;
    tls_record_wipe(&t->records);
    buffer_free(&t->partial);
    buffer_free(&t->sealed);
}

void tunnel_free(conn *c) {
    if (conn_tunnel(c)) free(conn_tunnel(c)->details);
    free(conn_tunnel(c));
}
