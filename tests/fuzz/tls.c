/* TLS records. The input is a byte that picks the session, a byte for the size of pieces, and then
 * steps. A step is a kind, a length and that many bytes:
 *
 *   'r'   the bytes as they are
 *   'f'   a data record, with the bit flipped that the first two bytes choose
 *   'l'   a data record whose length is near the limit
 *   else  a sound record of that type, with the bytes in it; type 0 leaves the type to them
 *
 * Only sound records give data, the outcome does not depend on how the stream is cut, and the peer
 * can open whatever is sent back. */
#include "tests/fuzz/fuzz.h"
#include "worker/tls/record.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct end {
    tls_record_layer records;
    buffer partial, data;
} end;

static tls_record_layer layer_make(uint8_t choice) {
    tls_record_layer r = {.cipher = (uint8_t)(1 + (choice >> 2) % (CIPHERS - 1)),
                          .tls13 = choice & 1,
                          .client = choice & 2,
                          .fragment = choice & 128 ? 512 : TLS_RECORD_CONTENT};
    r.out.key[0] = r.out.secret[0] = 1;
    return r;
}

/* The room is exact, so that the sanitizer sees any byte beyond it. */
static size_t end_feed(end *e, ferry_str bytes) {
    char *plain = malloc(bytes.len + TLS_RECORD_CONTENT);
    size_t length = tls_record_open(&e->records, &e->partial, bytes, plain);
    MUST(buffer_append(&e->data, plain, length) == 0);
    MUST(buffer_length(&e->partial) <= TLS_RECORD_CONTENT + TLS_RECORD_OVERHEAD);
    free(plain);
    return length;
}

static void end_free(end *e) {
    buffer_free(&e->partial);
    buffer_free(&e->data);
}

/* Returns what was sent, which is valid until the next call. */
static ferry_str step_run(end *e, uint8_t kind, ferry_str content) {
    static char large[TLS_RECORD_CONTENT + 128], room[sizeof large + TLS_RECORD_OVERHEAD];
    bool awaits_record = e->records.input == TLS_RECORD_INPUT_OPEN && !buffer_length(&e->partial);
    bool takes_data = awaits_record && !e->records.message.seen;
    if (kind == 'r') {
        MUST(!end_feed(e, content) || !awaits_record);
        return content;
    }
    size_t most = e->records.fragment;
    if (kind == 'l') content = (ferry_str){large, most - 2 + content.len % 8};
    tls_record_layer sender = e->records;
    sender.out = sender.in;
    uint8_t type = kind == 'f' || kind == 'l' ? TLS_RECORD_DATA : kind;
    ferry_str sent = {room, tls_record_seal_one(&sender, type, content, room)};
    if (kind == 'f') {
        ferry_str choice = content;
        size_t bit = input_byte(&choice);
        bit = (bit << 8 | input_byte(&choice)) % (sent.len * 8);
        room[bit / 8] = (char)(room[bit / 8] ^ 1 << bit % 8);
    }
    size_t length = end_feed(e, sent), total = buffer_length(&e->data);
    if (type == TLS_RECORD_DATA && kind != 'f' && takes_data && content.len <= most)
        fuzz_expect_same(content, text_after(buffer_bytes(&e->data), total - length));
    else if (type && awaits_record)
        MUST(!length);
    return sent;
}

static void reply_check(end *e, uint8_t choice) {
    end peer = {.records = layer_make(choice ^ 2)};
    peer.records.in = peer.records.out;
    char room[1000];
    bool broken = e->records.input == TLS_RECORD_INPUT_BROKEN;
    for (ferry_str rest = buffer_bytes(&e->data); rest.len;) {
        size_t length = tls_record_seal(&e->records, &rest, room, sizeof room);
        MUST(!length == broken);
        if (broken) break;
        end_feed(&peer, (ferry_str){room, length});
    }
    end_feed(&peer, (ferry_str){room, tls_record_seal_alert(&e->records, room)});
    MUST((peer.records.input == TLS_RECORD_INPUT_ENDED) == !broken);
    if (!broken) fuzz_expect_same(buffer_bytes(&e->data), buffer_bytes(&peer.data));
    end_free(&peer);
}

void fuzz_tls(ferry_str input) {
    MUST(cipher_load(&(problem){""}) == 0);
    uint8_t choice = input_byte(&input);
    size_t piece = 1 + (size_t)input_byte(&input);
    end whole = {.records = layer_make(choice)}, cut = whole;
    buffer stream = {0};
    while (input.len && whole.records.input == TLS_RECORD_INPUT_OPEN &&
           buffer_length(&stream) < 40000) {
        uint8_t kind = input_byte(&input);
        size_t length = input_byte(&input);
        ferry_str content = {input.ptr, MIN(length, input.len)};
        input = text_after(input, content.len);
        ferry_str sent = step_run(&whole, kind, content);
        MUST(buffer_append(&stream, sent.ptr, sent.len) == 0);
    }
    if (buffer_length(&stream) > TLS_RECORD_CONTENT) piece += 500;
    for (ferry_str rest = buffer_bytes(&stream); rest.len;) {
        ferry_str next = {rest.ptr, MIN(piece, rest.len)};
        end_feed(&cut, next);
        rest = text_after(rest, next.len);
    }
    fuzz_expect_same(buffer_bytes(&whole.data), buffer_bytes(&cut.data));
    MUST(cut.records.input == whole.records.input && cut.records.alert == whole.records.alert);
    reply_check(&whole, choice);
    end_free(&whole);
    end_free(&cut);
    buffer_free(&stream);
}
