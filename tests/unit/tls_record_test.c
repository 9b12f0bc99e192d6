/* The record layer takes over one side of a real handshake, and OpenSSL carries on as its peer. */
#include "tests/unit/support.h"
#include "worker/tls/capture.h"

#include <sys/param.h>

/* The first three are TLS 1.3's. A test's `_i` picks a suite and our side. */
static const char *const suites[] = {
    "TLS_AES_128_GCM_SHA256",        "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",  "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-CHACHA20-POLY1305"};
enum { EACH_13 = 6, EACH = 12, SERVER_13 = 0, CLIENT_13 = 1, SERVER_12 = 6, CLIENT_12 = 7 };
enum { ROOM = 1 << 17 };

static capture taken;
static tls_record_layer *const ours = &taken.records;
static buffer partial;
static SSL *peer;
static BIO *wire; /* our end */
static char room[ROOM], plain[ROOM + TLS_RECORD_CONTENT];
static int updates_heard, level_heard;

static void certify(SSL_CTX *context) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 60);
    X509_set_pubkey(certificate, key);
    ck_assert(X509_sign(certificate, key, EVP_sha256()));
    ck_assert(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true));
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static void peer_hears(int sent, int version, int kind, const void *bytes, size_t length, SSL *ssl,
                       void *arg) {
    updates_heard +=
        !sent && kind == SSL3_RT_HANDSHAKE && *(const uint8_t *)bytes == SSL3_MT_KEY_UPDATE;
    if (!sent && kind == SSL3_RT_ALERT) level_heard = *(const uint8_t *)bytes;
}

static SSL *side_new(SSL_CTX *context, bool client) {
    if (!client) certify(context);
    SSL *ssl = SSL_new(context);
    SSL_CTX_free(context);
    (client ? SSL_set_connect_state : SSL_set_accept_state)(ssl);
    return ssl;
}

/* Our side's writes get 7 bytes through at a time, so OpenSSL has to repeat them. `eager` is what
 * the peer sends the moment that it can. */
static void shake_hands(int choice, void (*prepare)(void), const char *eager) {
    bool client = choice & 1, tls13 = choice < EACH_13;
    problem p = {""};
    ck_assert_msg(!libssl_load(&p) && !cipher_load(&p), "%s", p.text);
    SSL *own = side_new(libssl_context(TLS_method(), TLS1_2_VERSION), client);
    peer = side_new(SSL_CTX_new(TLS_method()), !client);
    SSL_set_max_proto_version(peer, tls13 ? TLS1_3_VERSION : TLS1_2_VERSION);
    ck_assert((tls13 ? SSL_set_ciphersuites : SSL_set_cipher_list)(peer, suites[choice / 2]));
    SSL_set_msg_callback(peer, peer_hears);
    if (prepare) prepare();
    BIO *far, *narrow, *outlet;
    ck_assert(BIO_new_bio_pair(&wire, ROOM, &far, ROOM) &&
              BIO_new_bio_pair(&narrow, 7, &outlet, 1));
    BIO_up_ref(wire);
    SSL_set_bio(own, wire, narrow);
    SSL_set_bio(peer, far, far);
    capture_start(&taken, own);
    for (int steps = 0, own_done = 0, peer_done = 0; !own_done || !peer_done; steps++) {
        REQUIRE(steps < 10000);
        own_done = own_done || SSL_do_handshake(own) == 1;
        int length = BIO_read(outlet, room, ROOM);
        if (length > 0) BIO_write(wire, room, length);
        if (peer_done || !(peer_done = SSL_do_handshake(peer) == 1) || !eager) continue;
        ck_assert_int_gt(SSL_write(peer, eager, (int)strlen(eager)), 0);
    }
    ck_assert(capture_finish(&taken, own));
    SSL_free(own);
    BIO_free(outlet);
}

static ferry_str from_peer(void) {
    int length = BIO_read(wire, room, ROOM);
    return (ferry_str){room, (size_t)MAX(length, 0)};
}

static ferry_str open_all(ferry_str bytes) {
    return (ferry_str){plain, tls_record_open(ours, &partial, bytes, plain)};
}

static ferry_str open_in_pieces(ferry_str bytes) {
    size_t length = 0;
    while (bytes.len) {
        size_t size = 1 + random_scaled(15);
        ferry_str piece = {bytes.ptr, MIN(size, bytes.len)};
        length += tls_record_open(ours, &partial, piece, plain + length);
        bytes = text_after(bytes, piece.len);
    }
    return (ferry_str){plain, length};
}

static void peer_says(ferry_str data) {
    ck_assert_int_eq(SSL_write(peer, data.ptr, (int)data.len), (int)data.len);
    ASSERT_BYTES(open_in_pieces(from_peer()), data);
}

static void we_say(ferry_str data) {
    for (ferry_str rest = data; rest.len;) {
        size_t size = TLS_RECORD_LEAST_ROOM + random_scaled(16) + data.len / 100;
        size_t length = tls_record_seal(ours, &rest, room, size);
        REQUIRE(length && length <= size && BIO_write(wire, room, (int)length) == (int)length);
    }
    size_t heard = 0;
    for (size_t more; SSL_read_ex(peer, plain + heard, ROOM - heard, &more);) heard += more;
    ASSERT_BYTES(((ferry_str){plain, heard}), data);
}

/* Returns the alert that the peer hears. */
static int we_end(void) {
    BIO_write(wire, room, (int)tls_record_seal_alert(ours, room));
    ck_assert_int_le(SSL_read(peer, plain, 1), 0);
    ck_assert_uint_eq(tls_record_seal_alert(ours, room), 0);
    ck_assert_uint_eq(tls_record_seal(ours, &(ferry_str){"x", 1}, room, ROOM), 0);
    if (SSL_get_error(peer, 0) == SSL_ERROR_ZERO_RETURN) return SSL_AD_CLOSE_NOTIFY;
    return ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;
}

static ferry_str noise(size_t length) {
    static char bytes[ROOM];
    for (size_t i = 0; i < length; i++) bytes[i] = (char)(random_below(4) ? random_bits() : 0);
    return (ferry_str){bytes, length};
}

TEST_EACH(data_passes_both_ways_and_each_ends_by_itself, EACH) {
    static const size_t sizes[] = {1, 15, 16, 17, 16383, 16384, 16385, 70000};
    random_seed(_i);
    shake_hands(_i, NULL, "eager");
    ASSERT_BYTES(open_in_pieces(from_peer()), FERRY_STR("eager"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        we_say(noise(sizes[i]));
        peer_says(noise(sizes[i]));
        ck_assert_ptr_null(partial.data);
    }
    ck_assert_int_eq(we_end(), SSL_AD_CLOSE_NOTIFY);
    if (ours->tls13) peer_says(FERRY_STR("still open"));
    SSL_shutdown(peer);
    ASSERT_BYTES(open_in_pieces(from_peer()), FERRY_STR(""));
    ck_assert_int_eq(ours->input, TLS_RECORD_INPUT_ENDED);
    ASSERT_BYTES(open_all(FERRY_STR("whatever follows")), FERRY_STR(""));
    ck_assert_int_eq(ours->input, TLS_RECORD_INPUT_ENDED);
}

TEST_EACH(no_changed_bit_goes_unnoticed, EACH) {
    shake_hands(_i, NULL, NULL);
    peer_says(FERRY_STR("first"));
    SSL_write(peer, "secret", 6);
    ferry_str record = from_peer();
    tls_record_layer before = *ours;
    for (size_t bit = 0; bit < record.len * 8; bit++) {
        room[bit / 8] = (char)(room[bit / 8] ^ 1 << bit % 8);
        REQUIRE(!open_all(record).len && memcmp(plain, "secret", 6) != 0);
        REQUIRE(ours->input == TLS_RECORD_INPUT_BROKEN || buffer_length(&partial) == record.len);
        room[bit / 8] = (char)(room[bit / 8] ^ 1 << bit % 8);
        buffer_free(&partial);
        *ours = before;
    }
    ASSERT_BYTES(open_all(record), FERRY_STR("secret"));
    ASSERT_BYTES(open_all(record), FERRY_STR("")); /* a replay */
    ck_assert_int_eq(we_end(), SSL_AD_BAD_RECORD_MAC);
}

TEST_EACH(many_requests_for_a_key_update_get_one_answer, EACH_13) {
    shake_hands(_i, NULL, NULL);
    for (int i = 0; i < 5; i++) {
        ck_assert(
            SSL_key_update(peer, i ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED));
        peer_says(FERRY_STR("under a new key"));
        if (!i) we_say(FERRY_STR("under the old"));
        ck_assert_int_eq(updates_heard, 0);
    }
    we_say(FERRY_STR("one"));
    we_say(FERRY_STR("two"));
    ck_assert_int_eq(updates_heard, 1);
}

TEST_EACH(a_worn_key_is_replaced_or_else_retired, EACH) {
    shake_hands(_i, NULL, NULL);
    ours->wear = (1ULL << (ours->tls13 ? 38 : 48)) - 1;
    we_say(FERRY_STR("!"));
    ck_assert_int_eq(updates_heard, 0);
    if (ours->tls13)
        we_say(noise(50000));
    else
        ck_assert_uint_eq(tls_record_seal(ours, &(ferry_str){"x", 1}, room, ROOM), 0);
    ck_assert_int_eq(updates_heard, ours->tls13);
}

TEST_EACH(nonces_go_on_from_that_of_finished, 2) {
    shake_hands(SERVER_12 + _i, NULL, NULL);
    ck_assert(tls_record_seal(ours, &(ferry_str){"x", 1}, room, ROOM));
    room[TLS_RECORD_HEADER + TLS_RECORD_EXPLICIT_NONCE - 1] ^= 1;
    ck_assert_mem_eq(room + TLS_RECORD_HEADER, taken.last_sent + TLS_RECORD_HEADER,
                     TLS_RECORD_EXPLICIT_NONCE);
}

static void pad(void) {
    SSL_set_block_padding(peer, 4096);
}

TEST_EACH(padding_is_dropped, EACH_13) {
    shake_hands(_i, pad, NULL);
    peer_says(FERRY_STR("ends in zeros\0\0"));
    peer_says(noise(16383));
}

static void ask_for_small_records(void) {
    SSL_set_tlsext_max_fragment_length(peer, TLSEXT_max_fragment_length_512);
}

TEST_EACH(a_client_gets_the_small_records_that_it_asks_for, EACH / 2) {
    shake_hands(_i * 2, ask_for_small_records, NULL);
    we_say(noise(20000));
    ferry_str data = noise(1000);
    ck_assert(tls_record_seal(ours, &data, room, ROOM));
    size_t body = (size_t)(uint8_t)room[3] << 8 | (uint8_t)room[4];
    ck_assert_uint_eq(body - tls_record_explicit_nonce(ours) - CIPHER_TAG, 512);
}

TEST_EACH(renegotiation_is_refused, 2) {
    shake_hands(SERVER_12 + _i, NULL, NULL);
    ck_assert(SSL_renegotiate(peer));
    SSL_do_handshake(peer);
    ASSERT_BYTES(open_all(from_peer()), FERRY_STR(""));
    ck_assert_int_eq(ours->input, TLS_RECORD_INPUT_BROKEN);
    ck_assert_int_eq(we_end(), SSL_AD_NO_RENEGOTIATION);
    ck_assert_int_eq(level_heard, SSL3_AL_FATAL);
}

/* What OpenSSL would never send, sealed with its keys. */
static ferry_str forge(uint8_t type, ferry_str content) {
    tls_record_layer sender = *ours;
    sender.out = sender.in;
    return open_all((ferry_str){room, tls_record_seal_one(&sender, type, content, room)});
}

enum { CARRIES_ON = -1, NO_ANSWER = -2 };
#define RECORD(text)                                                                               \
    { text, sizeof(text) - 1 } /* its type, and then its content */

static const struct {
    int choice, outcome;
    ferry_str records[3];
} oddities[] = {
    {SERVER_13, CARRIES_ON, {RECORD("\27"), RECORD("\25\1\132"), RECORD("\0\27\0\0")}},
    {SERVER_13, CARRIES_ON, {RECORD("\26\30\0"), RECORD("\26\0\1"), RECORD("\26\1")}},
    {CLIENT_13, CARRIES_ON, {RECORD("\26\4\0\0\3a"), RECORD("\26bc\4\0\0\1d\30\0\0\1\0")}},
    {SERVER_12, CARRIES_ON, {RECORD("\27"), RECORD("\25\1\160")}},
    {SERVER_13, NO_ANSWER, {RECORD("\25\1\160")}},
    {SERVER_12, NO_ANSWER, {RECORD("\25\2\50")}},
    {SERVER_12, NO_ANSWER, {RECORD("\25\2\0")}},
    {SERVER_13, SSL_AD_CLOSE_NOTIFY, {RECORD("\25\2\0")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\25")}},
    {SERVER_12, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26")}},
    {SERVER_12, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\0\0\0\0")}},
    {CLIENT_12, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\30\0\0\1\0")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\0\0\0")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\24\1")}},
    {SERVER_12, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\24\1")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\4\0\0\1a")}},
    {CLIENT_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\15\0\0\1a")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\30\0\0\1\0\30")}},
    {SERVER_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\30"), RECORD("\27data")}},
    {CLIENT_13, SSL_AD_UNEXPECTED_MESSAGE, {RECORD("\26\4\0\0\2a"), RECORD("\25\1\0")}},
    {SERVER_13, SSL_AD_ILLEGAL_PARAMETER, {RECORD("\26\30\0\0\1\2")}},
    {SERVER_13, SSL_AD_DECODE_ERROR, {RECORD("\26\30\0\0\2\0\0")}},
    {SERVER_13, SSL_AD_DECODE_ERROR, {RECORD("\26\30\0\0\0")}},
    {CLIENT_13, SSL_AD_DECODE_ERROR, {RECORD("\26\4\377\0\0")}},
    {SERVER_13, SSL_AD_DECODE_ERROR, {RECORD("\25\1")}},
    {CLIENT_12, SSL_AD_DECODE_ERROR, {RECORD("\25\1\0\0")}},
};

TEST_EACH(odd_records_are_borne_or_refused, COUNT_OF(oddities)) {
    shake_hands(oddities[_i].choice, NULL, NULL);
    peer_says(FERRY_STR("first"));
    for (const ferry_str *r = oddities[_i].records; r < oddities[_i].records + 3 && r->len; r++)
        ASSERT_BYTES(forge((uint8_t)r->ptr[0], text_after(*r, 1)), FERRY_STR(""));
    int outcome = oddities[_i].outcome;
    ck_assert_uint_eq(forge(TLS_RECORD_DATA, FERRY_STR("next")).len, outcome == CARRIES_ON ? 4 : 0);
    if (outcome == NO_ANSWER) ck_assert_uint_eq(tls_record_seal_alert(ours, room), 0);
    if (outcome >= 0) ck_assert_int_eq(we_end(), outcome);
}

TEST_EACH(a_record_may_be_full_and_no_larger, EACH) {
    shake_hands(_i, NULL, NULL);
    peer_says(FERRY_STR("first"));
    ck_assert_uint_eq(forge(TLS_RECORD_DATA, noise(TLS_RECORD_CONTENT)).len, TLS_RECORD_CONTENT);
    ck_assert_uint_eq(forge(TLS_RECORD_DATA, noise(TLS_RECORD_CONTENT + 1)).len, 0);
    ck_assert_int_eq(we_end(), SSL_AD_RECORD_OVERFLOW);
}

TEST_EACH(a_client_is_held_to_the_small_records_that_it_asks_for, EACH / 2) {
    shake_hands(_i * 2, ask_for_small_records, NULL);
    peer_says(noise(20000));
    ck_assert_uint_eq(forge(TLS_RECORD_DATA, noise(512)).len, 512);
    ck_assert_uint_eq(forge(TLS_RECORD_DATA, noise(513)).len, 0);
    ck_assert_int_eq(we_end(), SSL_AD_RECORD_OVERFLOW);
}

/* A peer cannot tell how many of its records one read will bring, as after a pause. */
TEST_EACH(empty_records_are_borne_however_many_one_read_brings, EACH) {
    shake_hands(_i, NULL, NULL);
    peer_says(FERRY_STR("first"));
    tls_record_layer sender = *ours;
    sender.out = sender.in;
    size_t length = 0;
    for (size_t i = 0; i < 200; i++)
        length +=
            tls_record_seal_one(&sender, TLS_RECORD_DATA, (ferry_str){"x", i % 2}, room + length);
    ck_assert_uint_eq(open_all((ferry_str){room, length}).len, 100);
    ck_assert_int_eq(ours->input, TLS_RECORD_INPUT_OPEN);
}

static void issue_many_tickets(void) {
    SSL_set_num_tickets(peer, 100);
}

TEST(a_server_may_send_many_tickets) {
    shake_hands(CLIENT_13, issue_many_tickets, "after them");
    ASSERT_BYTES(open_all(from_peer()), FERRY_STR("after them"));
}

TEST(a_flood_of_key_updates_is_refused) {
    shake_hands(SERVER_13, NULL, NULL);
    for (int count = 64; count <= 65; count++) {
        ck_assert_int_eq(ours->input, TLS_RECORD_INPUT_OPEN);
        for (int i = 0; i < count; i++)
            ck_assert(SSL_key_update(peer, SSL_KEY_UPDATE_REQUESTED) && SSL_do_handshake(peer));
        open_all(from_peer());
    }
    ck_assert_int_eq(we_end(), SSL_AD_UNEXPECTED_MESSAGE);
}
