/* Reads certificates and keys from the bytes of PEM files. */
#include "shared/tls/pem.h"

#include "shared/base/must.h"

/* Without this, OpenSSL would ask at the terminal. */
static int refuse_passphrase(char *room, int size, int writing, void *asked) {
    *(bool *)asked = true;
    return -1;
}

static BIO *pem_open(ferry_str bytes) {
    BIO *source = libssl.BIO_new_mem_buf(bytes.ptr, (int)bytes.len);
    MUST(source);
    return source;
}

static void certificate_free(void *certificate) {
    libssl.X509_free(certificate);
}

void pem_free_certificates(STACK_OF(X509) * all) {
    libssl.OPENSSL_sk_pop_free((OPENSSL_STACK *)all, certificate_free);
}

STACK_OF(X509) * pem_read_certificates(ferry_str bytes, const char *path, problem *p) {
    BIO *source = pem_open(bytes);
    OPENSSL_STACK *all = libssl.OPENSSL_sk_new_null();
    bool encrypted = false;
    for (X509 *next;
         (next = libssl.PEM_read_bio_X509(source, NULL, refuse_passphrase, &encrypted));)
        MUST(libssl.OPENSSL_sk_push(all, next) > 0);
    libssl.BIO_free(source);

    bool at_end = ERR_GET_REASON(libssl.ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const char *reason = libssl_reason(NULL);
    if (at_end && libssl.OPENSSL_sk_num(all) > 0) return (STACK_OF(X509) *)all;
    if (at_end)
        problem_set(p, "%s holds no certificate in PEM form", path);
    else
        problem_set(p, "%s holds a damaged certificate: %s", path, reason);
    pem_free_certificates((STACK_OF(X509) *)all);
    return NULL;
}

EVP_PKEY *pem_read_key(ferry_str bytes, const char *path, problem *p) {
    BIO *source = pem_open(bytes);
    bool encrypted = false;
    EVP_PKEY *key = libssl.PEM_read_bio_PrivateKey(source, NULL, refuse_passphrase, &encrypted);
    libssl.BIO_free(source);
    libssl.ERR_clear_error();
    if (!key && encrypted)
        problem_set(p, "the key in %s needs a passphrase; remove it with \"openssl pkey\"", path);
    else if (!key)
        problem_set(p, "%s holds no whole private key in PEM form", path);
    return key;
}
