/* Seals and opens records, and acts on the alerts and handshake messages among them. */
#include "worker/tls/record.h"

#include "shared/base/text.h"

#include <endian.h>
#include <sys/param.h>

enum { VERSION_BYTE = 3 }; /* both bytes of the version in a header, for TLS 1.3 too */
enum { MESSAGE_HEADER = 4, LONGEST_TICKET = 1 << 18 };
enum { HELLO_REQUEST = 0, CLIENT_HELLO = 1, NEW_SESSION_TICKET = 4, KEY_UPDATE = 24 };
enum { LEVEL_WARNING = 1, LEVEL_FATAL };

typedef enum alert {
    CLOSE_NOTIFY = 0,
    UNEXPECTED_MESSAGE = 10,
    BAD_RECORD_MAC = 20,
    RECORD_OVERFLOW = 22,
    ILLEGAL_PARAMETER = 47,
    DECODE_ERROR = 50,
    PROTOCOL_VERSION = 70,
    INTERNAL_ERROR = 80,
    USER_CANCELED = 90,
    NO_RENEGOTIATION = 100,
} alert;

/* Among the bytes of one read. No other record costs more than one of its size with data. */
enum { MOST_KEY_UPDATES = 64 };

/* What an AES-GCM key may seal depends on the number of blocks. TLS 1.3 gets a new key after 2^24
 * full records' worth (RFC 8446, 5.5). TLS 1.2 cannot, so its session ends, though only where an
 * attacker's advantage nears 2^-40. Either comes long before a sequence number could wrap. */
#define WEAR_FOR_UPDATE (1ULL << 38)
#define WEAR_FOR_END (1ULL << 48)
enum { WEAR_OF_A_RECORD = 32 }; /* its tag's block, and its last */

bool tls_record_derive(const tls_record_layer *r, traffic *t) {
    return cipher_expand(r->cipher, t->secret, "key", t->key, cipher_key_length(r->cipher)) &&
           cipher_expand(r->cipher, t->secret, "iv", t->iv, sizeof t->iv);
}

static bool traffic_update(const tls_record_layer *r, traffic *t) {
    traffic next = {0};
    size_t length = cipher_secret_length(r->cipher);
    bool derived = cipher_expand(r->cipher, t->secret, "traffic upd", next.secret, length) &&
                   tls_record_derive(r, &next);
    if (derived) *t = next;
    explicit_bzero(&next, sizeof next);
    return derived;
}

/* Spends a sequence number. `length` is that of the text between any nonce and the tag. */
static cipher_job traffic_next(const tls_record_layer *r, traffic *t, const uint8_t *header,
                               size_t length) {
    cipher_job job = {.cipher = r->cipher, .key = t->key};
    uint64_t sequence = htobe64(t->sequence++), end;
    memcpy(job.nonce, t->iv, CIPHER_NONCE);
    memcpy(&end, t->iv + CIPHER_NONCE - sizeof end, sizeof end);
    end ^= sequence;
    memcpy(job.nonce + CIPHER_NONCE - sizeof end, &end, sizeof end);
    if (r->tls13) {
        memcpy(job.associated, header, job.associated_length = TLS_RECORD_HEADER);
    } else {
        const uint8_t rest[] = {header[0], header[1], header[2], length >> 8 & 255, length & 255};
        memcpy(mempcpy(job.associated, &sequence, sizeof sequence), rest, sizeof rest);
        job.associated_length = sizeof sequence + sizeof rest;
    }
    return job;
}

size_t tls_record_seal_one(tls_record_layer *r, uint8_t type, ferry_str content, char *room) {
    size_t explicit = tls_record_explicit_nonce(r), length = content.len + r->tls13;
    size_t body = explicit + length + CIPHER_TAG;
    const uint8_t header[] = {r->tls13 ? TLS_RECORD_DATA : type, VERSION_BYTE, VERSION_BYTE,
                              body >> 8 & 255, body & 255};
    cipher_job job = traffic_next(r, &r->out, header, length);
    uint8_t *text = mempcpy(room, header, sizeof header);
    text = mempcpy(text, job.nonce + CIPHER_NONCE - explicit, explicit);
    memcpy(text, content.ptr, content.len);
    if (r->tls13) text[content.len] = type;
    r->wear += length + WEAR_OF_A_RECORD;
    return cipher_seal(&job, text, length) ? TLS_RECORD_HEADER + body : 0;
}

/* However many the peer has asked for, one before the next data answers them all. */
static size_t update_seal(tls_record_layer *r, char *room) {
    static const char message[] = {KEY_UPDATE, 0, 0, 1, false};
    size_t length =
        tls_record_seal_one(r, TLS_RECORD_HANDSHAKE, (ferry_str){message, sizeof message}, room);
    r->owes_update = false;
    r->wear = 0;
    return traffic_update(r, &r->out) ? length : 0;
}

/* A limit that the peer has lowered counts TLS 1.3's type byte too (RFC 8446, 5.4). */
static size_t tls_record_most_content(const tls_record_layer *r) {
    return r->fragment - (size_t)(r->tls13 && r->fragment < TLS_RECORD_CONTENT);
}

size_t tls_record_seal(tls_record_layer *r, ferry_str *data, char *room, size_t size) {
    size_t used = 0;
    if (UNLIKELY(r->output_ended || r->input == TLS_RECORD_INPUT_BROKEN)) return 0;
    while (data->len && size - used >= TLS_RECORD_LEAST_ROOM) {
        size_t length = 0;
        if (UNLIKELY(r->tls13 && (r->owes_update || r->wear >= WEAR_FOR_UPDATE))) {
            length = update_seal(r, room + used);
        } else if (LIKELY(r->wear < WEAR_FOR_END)) {
            size_t most = MIN(size - used - TLS_RECORD_OVERHEAD, tls_record_most_content(r));
            ferry_str content = {data->ptr, MIN(data->len, most)};
            length = tls_record_seal_one(r, TLS_RECORD_DATA, content, room + used);
            *data = text_after(*data, content.len);
        }
        if (UNLIKELY(!length)) {
            r->output_ended = true;
            return 0;
        }
        used += length;
    }
    return used;
}

/* Even no_renegotiation is fatal, since the connection closes after it (RFC 5246, 7.2.2). */
size_t tls_record_seal_alert(tls_record_layer *r, char room[TLS_RECORD_LEAST_ROOM]) {
    if (r->output_ended) return 0;
    r->output_ended = true;
    const char content[] = {r->alert == CLOSE_NOTIFY ? LEVEL_WARNING : LEVEL_FATAL, (char)r->alert};
    return tls_record_seal_one(r, TLS_RECORD_ALERT, (ferry_str){content, sizeof content}, room);
}

/* Returns 0, for the callers that return a length. */
static size_t input_break(tls_record_layer *r, alert why) {
    r->input = TLS_RECORD_INPUT_BROKEN;
    r->alert = (uint8_t)why;
    return 0;
}

/* TLS 1.3 ignores the level. A fatal alert gets no answer. */
static void alert_take(tls_record_layer *r, const uint8_t *content, size_t length) {
    if (length != 2) {
        input_break(r, DECODE_ERROR);
    } else if (content[1] == CLOSE_NOTIFY && (r->tls13 || content[0] == LEVEL_WARNING)) {
        r->input = TLS_RECORD_INPUT_ENDED;
    } else if (r->tls13 ? content[1] != USER_CANCELED : content[0] != LEVEL_WARNING) {
        input_break(r, content[1]);
        r->output_ended = true;
    }
}

/* Nothing may follow it in its record, since the key changes. */
static void update_take(tls_record_layer *r, uint8_t requested, bool ends_record) {
    if (requested > 1)
        input_break(r, ILLEGAL_PARAMETER);
    else if (!ends_record)
        input_break(r, UNEXPECTED_MESSAGE);
    else if (!traffic_update(r, &r->in))
        input_break(r, INTERNAL_ERROR);
    else
        r->owes_update |= requested;
}

static void message_take_header(tls_record_layer *r, uint8_t byte) {
    if (r->message.seen++)
        r->message.left = r->message.left << 8 | byte;
    else
        r->message.type = byte;
    bool updates = r->message.type == KEY_UPDATE;
    if (!updates && !(r->client && r->message.type == NEW_SESSION_TICKET))
        input_break(r, UNEXPECTED_MESSAGE);
    else if (r->message.seen == MESSAGE_HEADER &&
             (!r->message.left || r->message.left > (updates ? 1 : LONGEST_TICKET)))
        input_break(r, DECODE_ERROR);
}

/* Messages may share a record or span several. Tickets are skipped: no client of ours resumes. */
static void messages_take(tls_record_layer *r, const uint8_t *content, size_t length) {
    if (!r->tls13) {
        bool renegotiates = content[0] == (r->client ? HELLO_REQUEST : CLIENT_HELLO);
        input_break(r, renegotiates ? NO_RENEGOTIATION : UNEXPECTED_MESSAGE);
    }
    for (size_t at = 0; at < length && r->input == TLS_RECORD_INPUT_OPEN;) {
        if (r->message.seen < MESSAGE_HEADER) {
            message_take_header(r, content[at++]);
            continue;
        }
        if (r->message.type == KEY_UPDATE) update_take(r, content[at], at + 1 == length);
        size_t taken = MIN(r->message.left, length - at);
        at += taken;
        r->message.left -= (uint32_t)taken;
        if (!r->message.left) r->message.seen = 0;
    }
}

/* The length of the record that the bytes start, as far as they tell; or 0 if none can. */
static size_t tls_record_measure(tls_record_layer *r, ferry_str bytes) {
    if (bytes.len < TLS_RECORD_HEADER) return TLS_RECORD_HEADER;
    const uint8_t *header = (const uint8_t *)bytes.ptr;
    size_t body = (size_t)header[3] << 8 | header[4];
    size_t least = tls_record_explicit_nonce(r) + CIPHER_TAG;
    if (header[0] > TLS_RECORD_DATA || header[0] < (r->tls13 ? TLS_RECORD_DATA : TLS_RECORD_ALERT))
        return input_break(r, UNEXPECTED_MESSAGE);
    if (!r->tls13 && (header[1] != VERSION_BYTE || header[2] != VERSION_BYTE))
        return input_break(r, PROTOCOL_VERSION);
    if (body > least + r->fragment + r->tls13) return input_break(r, RECORD_OVERFLOW);
    return body < least ? input_break(r, BAD_RECORD_MAC) : TLS_RECORD_HEADER + body;
}

/* Returns the length of its data. */
static size_t tls_record_open_one(tls_record_layer *r, ferry_str whole, uint8_t *plain) {
    const uint8_t *header = (const uint8_t *)whole.ptr;
    size_t explicit = tls_record_explicit_nonce(r);
    size_t length = whole.len - TLS_RECORD_HEADER - explicit - CIPHER_TAG;
    cipher_job job = traffic_next(r, &r->in, header, length);
    memcpy(job.nonce + CIPHER_NONCE - explicit, header + TLS_RECORD_HEADER, explicit);
    if (!cipher_open(&job, header + TLS_RECORD_HEADER + explicit, length, plain))
        return input_break(r, BAD_RECORD_MAC);

    uint8_t type = r->tls13 ? 0 : header[0];
    while (!type && length) type = plain[--length]; /* the last byte that is not padding */
    if (LIKELY(type == TLS_RECORD_DATA && !r->message.seen)) return length;
    if (type == TLS_RECORD_HANDSHAKE && length)
        messages_take(r, plain, length);
    else if (type == TLS_RECORD_ALERT && length && !r->message.seen)
        alert_take(r, plain, length);
    else
        input_break(r, UNEXPECTED_MESSAGE);
    return 0;
}

/* Takes the next whole record off the bytes, or else from them into `partial`; or returns none. */
static ferry_str tls_record_gather(tls_record_layer *r, buffer *partial, ferry_str *bytes) {
    for (;;) {
        size_t held = buffer_length(partial);
        ferry_str start = held ? buffer_bytes(partial) : *bytes;
        size_t length = tls_record_measure(r, start);
        if (length <= start.len) {
            if (!held) *bytes = text_after(*bytes, length);
            return (ferry_str){start.ptr, length};
        }
        size_t taken = MIN(length - held, bytes->len);
        if (buffer_append(partial, bytes->ptr, taken)) taken = input_break(r, INTERNAL_ERROR);
        if (!taken) return (ferry_str){0};
        *bytes = text_after(*bytes, taken);
    }
}

size_t tls_record_open(tls_record_layer *r, buffer *partial, ferry_str bytes, char *plain) {
    size_t length = 0, updates = 0;
    while (bytes.len && r->input == TLS_RECORD_INPUT_OPEN) {
        ferry_str whole = tls_record_gather(r, partial, &bytes);
        if (!whole.len) break;
        length += tls_record_open_one(r, whole, (uint8_t *)plain + length);
        buffer_free(partial);
        bool updated = !r->in.sequence;
        if (updated && ++updates > MOST_KEY_UPDATES) input_break(r, UNEXPECTED_MESSAGE);
    }
    return length;
}

void tls_record_wipe(tls_record_layer *r) {
    cipher_forget(r->cipher);
    explicit_bzero(r, sizeof *r);
}
