/* Turns a listener's settings into an OpenSSL context, and picks a certificate for each client. */
#include "shared/tls/site.h"

#include "shared/base/buffer.h"
#include "shared/tls/pem.h"

#include <stdlib.h>

typedef struct certificate {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
} certificate;

struct site {
    unsigned references;
    SSL_CTX *context;
    limits limits;
    buffer protocols;    /* in ALPN's wire form */
    buffer client_rules; /* what a client's certificate is judged by */
    size_t count;
    certificate certificates[];
};

/* Several may fit, with keys of different kinds. Going backwards lets the first of a kind win. */
static bool site_offer_matches(const site *s, SSL *ssl, const char *name, unsigned flags) {
    bool found = false;
    for (const certificate *c = s->certificates + s->count; c-- != s->certificates;) {
        if (libssl.X509_check_host(c->leaf, name, 0, flags, NULL) != 1) continue;
        if (!found) libssl.SSL_certs_clear(ssl);
        found = true;
        libssl.SSL_use_cert_and_key(ssl, c->leaf, c->key, c->chain, true);
    }
    return found;
}

static int site_choose_certificate(SSL *ssl, int *alert, void *arg) {
    const site *s = arg;
    const char *name = libssl.SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (name && s->count > 1 && !site_offer_matches(s, ssl, name, X509_CHECK_FLAG_NO_WILDCARDS))
        site_offer_matches(s, ssl, name, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_TLSEXT_ERR_OK;
}

static int site_choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *length,
                                const uint8_t *offered, unsigned offered_length, void *arg) {
    ferry_str ours = buffer_bytes(&((const site *)arg)->protocols);
    int result = libssl.SSL_select_next_proto((uint8_t **)chosen, length, (const uint8_t *)ours.ptr,
                                              (unsigned)ours.len, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int certificate_read(certificate *c, const char *path, const char *key_path, ferry_in *files,
                            problem *p) {
    if (!(c->chain = pem_read_certificates(ferry_get_str(files), path, p))) return FERRY_EFAILED;
    c->leaf = libssl.OPENSSL_sk_shift((OPENSSL_STACK *)c->chain);
    if (!(c->key = pem_read_key(ferry_get_str(files), key_path, p))) return FERRY_EFAILED;
    if (libssl.X509_check_private_key(c->leaf, c->key)) return 0;
    libssl.ERR_clear_error();
    return problem_set(p, "the key in %s does not belong to the certificate in %s", key_path, path);
}

/* The context keeps the first, for clients that name no host or an unknown one. The others are
 * tried on a spare connection, since OpenSSL refuses a weak certificate only when it is used. */
static int site_read_certificates(site *s, const tls_config *settings, ferry_in *files,
                                  problem *p) {
    SSL *spare = libssl.SSL_new(s->context);
    MUST(spare);
    int failed = 0;
    for (size_t i = 0; i < s->count && !failed; i++) {
        certificate *c = &s->certificates[i];
        const char *path = settings->certificates.item[i];
        if ((failed = certificate_read(c, path, settings->keys.item[i], files, p))) break;
        if (i ? !libssl.SSL_use_cert_and_key(spare, c->leaf, c->key, c->chain, true)
              : !libssl.SSL_CTX_use_cert_and_key(s->context, c->leaf, c->key, c->chain, true))
            failed = problem_set(p, "cannot use %s: %s", path, libssl_reason(NULL));
    }
    libssl.SSL_free(spare);
    return failed;
}

static int site_trust(site *s, ferry_str file, const char *path, problem *p) {
    STACK_OF(X509) *all = pem_read_certificates(file, path, p);
    if (!all) return FERRY_EFAILED;
    for (int i = 0; i < libssl.OPENSSL_sk_num((OPENSSL_STACK *)all); i++) {
        X509 *authority = libssl.OPENSSL_sk_value((OPENSSL_STACK *)all, i);
        MUST(libssl.X509_STORE_add_cert(libssl.SSL_CTX_get_cert_store(s->context), authority));
        MUST(libssl.SSL_CTX_add_client_CA(s->context, authority));
    }
    pem_free_certificates(all);

    bool required = s->limits.client_certificate == CLIENT_CERTIFICATE_REQUIRED;
    libssl.SSL_CTX_set_verify(
        s->context, SSL_VERIFY_PEER | (required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0), NULL);
    MUST(buffer_append(&s->client_rules, &required, sizeof required) == 0);
    MUST(buffer_append(&s->client_rules, file.ptr, file.len) == 0);
    return 0;
}

static void site_set_protocols(site *s, const text_list *names) {
    for (size_t i = 0; i < names->count; i++) {
        uint8_t length = (uint8_t)strlen(names->item[i]);
        MUST(buffer_append(&s->protocols, &length, 1) == 0);
        MUST(buffer_append(&s->protocols, names->item[i], length) == 0);
    }
    if (names->count) libssl.SSL_CTX_set_alpn_select_cb(s->context, site_choose_protocol, s);
}

/* Sessions live in tickets alone, so a client may return to any worker. */
static void site_set_policy(site *s) {
    SSL_CTX *context = s->context;
    libssl.SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    libssl.SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    libssl.SSL_CTX_set_num_tickets(context, 1);
    libssl.SSL_CTX_set_tlsext_servername_callback(context, site_choose_certificate);
    libssl.SSL_CTX_set_tlsext_servername_arg(context, s);
}

static int site_fill(site *s, const tls_config *settings, ferry_in *files, problem *p) {
    int oldest = s->limits.tls_min_version == TLS_VERSION_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION;
    if (!(s->context = libssl_context(libssl.TLS_server_method(), oldest)))
        return problem_set(p, "cannot set up OpenSSL: %s", libssl_reason(NULL));
    site_set_policy(s);
    site_set_protocols(s, &settings->alpn);
    int failed = site_read_certificates(s, settings, files, p);
    for (size_t i = 0; i < settings->client_ca.count && !failed; i++)
        failed = site_trust(s, ferry_get_str(files), settings->client_ca.item[i], p);
    return failed;
}

site *site_new(const listener_config *l, ferry_in *files, problem *p) {
    if (libssl_load(p)) return NULL;
    size_t count = l->tls.certificates.count;
    site *s = must_alloc(sizeof *s + count * sizeof(certificate));
    *s = (site){.references = 1, .limits = l->limits, .count = count};
    problem cause = {""};
    if (!site_fill(s, &l->tls, files, &cause)) return s;
    problem_set(p, "%s: %s", l->origin, cause.text);
    site_release(s);
    return NULL;
}

site *site_hold(site *s) {
    s->references++;
    return s;
}

void site_release(site *s) {
    if (!s || --s->references) return;
    for (certificate *c = s->certificates; c != s->certificates + s->count; c++) {
        libssl.X509_free(c->leaf);
        pem_free_certificates(c->chain);
        libssl.EVP_PKEY_free(c->key);
    }
    libssl.SSL_CTX_free(s->context);
    buffer_free(&s->protocols);
    buffer_free(&s->client_rules);
    free(s);
}

void site_share_sessions(site *s, ferry_str ticket_key, uint32_t listener_id) {
    uint8_t scope[SHA256_DIGEST_LENGTH];
    MUST(buffer_append(&s->client_rules, &listener_id, sizeof listener_id) == 0);
    ferry_str rules = buffer_bytes(&s->client_rules);
    MUST(libssl.EVP_Digest(rules.ptr, rules.len, scope, NULL, libssl.EVP_sha256(), NULL));
    MUST(libssl.SSL_CTX_set_session_id_context(s->context, scope, sizeof scope));
    MUST(libssl.SSL_CTX_set_tlsext_ticket_keys(s->context, (void *)ticket_key.ptr,
                                               (long)ticket_key.len));
}

SSL *site_accept(site *s) {
    SSL *ssl = libssl.SSL_new(s->context);
    if (ssl) libssl.SSL_set_accept_state(ssl);
    return ssl;
}

const limits *site_limits(const site *s) {
    return &s->limits;
}

bool site_has_expired(const site *s, size_t index) {
    return libssl.X509_cmp_current_time(libssl.X509_get0_notAfter(s->certificates[index].leaf)) < 0;
}
