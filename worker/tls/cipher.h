/* The ciphers and key derivations that records need. All are libcrypto's. */
#pragma once

#include "shared/base/problem.h"

#include <ferry.h>

/* Each has the same hash in both versions of TLS. With CIPHER_NONE, every call fails. */
typedef enum cipher { CIPHER_NONE, CIPHER_AES_128, CIPHER_AES_256, CIPHER_CHACHA, CIPHERS } cipher;

enum { CIPHER_KEY = 32, CIPHER_SECRET = 48 }; /* the longest */
enum { CIPHER_NONCE = 12, CIPHER_TAG = 16 };

/* What one record is sealed or opened with. */
typedef struct cipher_job {
    cipher cipher;
    const uint8_t *key;
    uint8_t nonce[CIPHER_NONCE];
    uint8_t associated[13], associated_length;
} cipher_job;

/* Call before any use. A second call does nothing. */
int cipher_load(problem *p);

size_t cipher_key_length(cipher c);
size_t cipher_secret_length(cipher c);

/* Encrypts in place, and writes the tag after the text. */
bool cipher_seal(const cipher_job *job, uint8_t *text, size_t length);

/* The tag follows the text. If it is wrong, `plain` is left with nothing in it. */
bool cipher_open(const cipher_job *job, const uint8_t *text, size_t length, uint8_t *plain);

/* Overwrites the key that was used last. */
void cipher_forget(cipher c);

/* TLS 1.3's HKDF-Expand-Label, with no context. */
bool cipher_expand(cipher c, const uint8_t *secret, const char *label, uint8_t *out, size_t length);

/* TLS 1.2's PRF. The seed starts with the label. */
bool cipher_prf(cipher c, ferry_str secret, ferry_str seed, uint8_t *out, size_t length);
