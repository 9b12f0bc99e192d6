/* Loads libcrypto, and keeps one context for each cipher. It is given the key anew for each record,
 * which costs less than the kilobyte that a context for each direction of a connection would. */
#include "worker/tls/cipher.h"

#include "shared/base/must.h"

#include <dlfcn.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(EVP_CIPHER_CTX_ctrl) X(EVP_CIPHER_CTX_new) X(EVP_CIPHER_fetch) X(EVP_CIPHER_free)            \
    X(EVP_CipherFinal_ex) X(EVP_CipherInit_ex2) X(EVP_CipherUpdate) X(EVP_KDF_CTX_free)            \
    X(EVP_KDF_CTX_new) X(EVP_KDF_derive) X(EVP_KDF_fetch)
/* clang-format on */

#define MEMBER(name) __typeof__(name) *(name);
static struct { FUNCTIONS(MEMBER) } libcrypto;

static struct {
    const char *name, *hash;
    size_t key_length, secret_length;
    EVP_CIPHER_CTX *context; /* NULL if OpenSSL is set up without it, and so never agrees to it */
} ciphers[CIPHERS] = {[CIPHER_NONE] = {"", "", 0, 0, NULL},
                      [CIPHER_AES_128] = {"AES-128-GCM", "SHA256", 16, 32, NULL},
                      [CIPHER_AES_256] = {"AES-256-GCM", "SHA384", 32, 48, NULL},
                      [CIPHER_CHACHA] = {"ChaCha20-Poly1305", "SHA256", 32, 32, NULL}};

static EVP_KDF *expander, *prf;

static EVP_CIPHER_CTX *context_new(const char *name) {
    EVP_CIPHER *found = libcrypto.EVP_CIPHER_fetch(NULL, name, NULL);
    if (!found) return NULL;
    EVP_CIPHER_CTX *context = libcrypto.EVP_CIPHER_CTX_new();
    MUST(context && libcrypto.EVP_CipherInit_ex2(context, found, NULL, NULL, true, NULL));
    libcrypto.EVP_CIPHER_free(found);
    return context;
}

int cipher_load(problem *p) {
    static bool loaded;
    if (loaded) return 0;
    void *library = dlopen("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_NOW);
#define FIND(name) &&(libcrypto.name = dlsym(library, #name))
    loaded = library FUNCTIONS(FIND);
    if (!loaded) return problem_set(p, "TLS needs OpenSSL: %s", dlerror());
    for (cipher c = CIPHER_NONE + 1; c < CIPHERS; c++)
        ciphers[c].context = context_new(ciphers[c].name);
    expander = libcrypto.EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
    prf = libcrypto.EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_PRF, NULL);
    return 0;
}

size_t cipher_key_length(cipher c) {
    return ciphers[c].key_length;
}

size_t cipher_secret_length(cipher c) {
    return ciphers[c].secret_length;
}

/* Everything but the tag. Returns NULL on failure. */
static EVP_CIPHER_CTX *cipher_run(const cipher_job *job, bool seals, const uint8_t *in,
                                  size_t length, uint8_t *out) {
    EVP_CIPHER_CTX *context = ciphers[job->cipher].context;
    int done;
    bool ran =
        context && libcrypto.EVP_CipherInit_ex2(context, NULL, job->key, job->nonce, seals, NULL) &&
        libcrypto.EVP_CipherUpdate(context, NULL, &done, job->associated, job->associated_length) &&
        libcrypto.EVP_CipherUpdate(context, out, &done, in, (int)length);
    return ran && (size_t)done == length ? context : NULL;
}

bool cipher_seal(const cipher_job *job, uint8_t *text, size_t length) {
    EVP_CIPHER_CTX *context = cipher_run(job, true, text, length, text);
    uint8_t *tag = text + length;
    return context && libcrypto.EVP_CipherFinal_ex(context, tag, &(int){0}) &&
           libcrypto.EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG, tag) > 0;
}

bool cipher_open(const cipher_job *job, const uint8_t *text, size_t length, uint8_t *plain) {
    EVP_CIPHER_CTX *context = cipher_run(job, false, text, length, plain);
    void *tag = (void *)(text + length);
    if (context &&
        libcrypto.EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, CIPHER_TAG, tag) > 0 &&
        libcrypto.EVP_CipherFinal_ex(context, plain + length, &(int){0}) > 0)
        return true;
    explicit_bzero(plain, length);
    return false;
}

void cipher_forget(cipher c) {
    static const uint8_t blank[CIPHER_KEY];
    if (ciphers[c].context)
        libcrypto.EVP_CipherInit_ex2(ciphers[c].context, NULL, blank, blank, true, NULL);
}

/* Freeing the context wipes its copy of the secret. */
static bool cipher_derive(EVP_KDF *kdf, const OSSL_PARAM *inputs, uint8_t *out, size_t length) {
    if (!kdf) return false;
    EVP_KDF_CTX *context = libcrypto.EVP_KDF_CTX_new(kdf);
    bool derived = context && libcrypto.EVP_KDF_derive(context, out, length, inputs) > 0;
    libcrypto.EVP_KDF_CTX_free(context);
    return derived;
}

#define BYTES(name, bytes, length) OSSL_PARAM_octet_string(name, (void *)(bytes), length)
#define HASH(c)                                                                                    \
    OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, (void *)ciphers[c].hash, strlen(ciphers[c].hash))

bool cipher_expand(cipher c, const uint8_t *secret, const char *label, uint8_t *out,
                   size_t length) {
    const OSSL_PARAM inputs[] = {
        OSSL_PARAM_int(OSSL_KDF_PARAM_MODE, &(int){EVP_KDF_HKDF_MODE_EXPAND_ONLY}),
        HASH(c),
        BYTES(OSSL_KDF_PARAM_KEY, secret, ciphers[c].secret_length),
        BYTES(OSSL_KDF_PARAM_PREFIX, "tls13 ", strlen("tls13 ")),
        BYTES(OSSL_KDF_PARAM_LABEL, label, strlen(label)),
        OSSL_PARAM_END};
    return cipher_derive(expander, inputs, out, length);
}

bool cipher_prf(cipher c, ferry_str secret, ferry_str seed, uint8_t *out, size_t length) {
    const OSSL_PARAM inputs[] = {HASH(c), BYTES(OSSL_KDF_PARAM_SECRET, secret.ptr, secret.len),
                                 BYTES(OSSL_KDF_PARAM_SEED, seed.ptr, seed.len), OSSL_PARAM_END};
    return cipher_derive(prf, inputs, out, length);
}
