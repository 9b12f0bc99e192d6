/* OpenSSL, loaded by the processes that use it. Linking it would cost every process of every server
 * half a megabyte of private memory, and each command 1.4 ms.
 *
 * Write `libssl.SSL_new(...)`. OpenSSL's macros work too, if the function behind them is listed. */
#pragma once

#include "shared/base/problem.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* clang-format off */
#define LIBSSL_FUNCTIONS(X)                                                                        \
    X(BIO_ctrl) X(BIO_free) X(BIO_get_callback_arg) X(BIO_new) X(BIO_new_mem_buf)                  \
    X(BIO_number_read) X(BIO_s_mem) X(BIO_set_callback_arg) X(BIO_set_callback_ex)                 \
    X(CRYPTO_set_mem_functions) X(ERR_clear_error) X(ERR_peek_error) X(ERR_peek_last_error)        \
    X(ERR_reason_error_string) X(EVP_Digest) X(EVP_PKEY_free) X(EVP_sha256)                        \
    X(OPENSSL_hexstr2buf_ex) X(OPENSSL_sk_new_null) X(OPENSSL_sk_num) X(OPENSSL_sk_pop_free)       \
    X(OPENSSL_sk_push) X(OPENSSL_sk_shift) X(OPENSSL_sk_value) X(PEM_read_bio_PrivateKey)          \
    X(PEM_read_bio_X509) X(SSL_CIPHER_get_cipher_nid) X(SSL_CIPHER_standard_name)                  \
    X(SSL_CTX_add_client_CA) X(SSL_CTX_callback_ctrl) X(SSL_CTX_clear_options) X(SSL_CTX_ctrl)     \
    X(SSL_CTX_free) X(SSL_CTX_get_cert_store) X(SSL_CTX_load_verify_file) X(SSL_CTX_new)           \
    X(SSL_CTX_set_alpn_select_cb) X(SSL_CTX_set_cipher_list) X(SSL_CTX_set_ciphersuites)           \
    X(SSL_CTX_set_default_verify_paths) X(SSL_CTX_set_keylog_callback) X(SSL_CTX_set_num_tickets)  \
    X(SSL_CTX_set_options) X(SSL_CTX_set_session_id_context) X(SSL_CTX_set_verify)                 \
    X(SSL_CTX_use_cert_and_key) X(SSL_SESSION_get_master_key)                                      \
    X(SSL_SESSION_get_max_fragment_length) X(SSL_certs_clear) X(SSL_ctrl) X(SSL_do_handshake)      \
    X(SSL_free) X(SSL_get0_alpn_selected) X(SSL_get0_param) X(SSL_get0_peer_certificate)           \
    X(SSL_get_SSL_CTX) X(SSL_get_client_random) X(SSL_get_current_cipher) X(SSL_get_error)         \
    X(SSL_get_ex_data) X(SSL_get_rbio) X(SSL_get_server_random) X(SSL_get_servername)              \
    X(SSL_get_session) X(SSL_get_verify_result) X(SSL_get_version) X(SSL_get_wbio)                 \
    X(SSL_has_pending) X(SSL_is_server) X(SSL_new) X(SSL_read) X(SSL_select_next_proto)            \
    X(SSL_session_reused) X(SSL_set1_host) X(SSL_set_accept_state) X(SSL_set_connect_state)        \
    X(SSL_set_ex_data) X(SSL_set_fd) X(SSL_set_msg_callback) X(SSL_shutdown)                       \
    X(SSL_use_cert_and_key) X(SSL_version) X(SSL_write) X(TLS_client_method) X(TLS_server_method)  \
    X(X509_NAME_print_ex) X(X509_STORE_add_cert) X(X509_VERIFY_PARAM_set1_ip_asc)                  \
    X(X509_check_host) X(X509_check_private_key) X(X509_cmp_current_time) X(X509_digest)           \
    X(X509_free) X(X509_get0_notAfter) X(X509_get_issuer_name) X(X509_get_subject_name)            \
    X(X509_verify_cert_error_string)
/* clang-format on */

#define LIBSSL_MEMBER(name) __typeof__(name) *(name);
typedef struct libssl_functions {
    LIBSSL_FUNCTIONS(LIBSSL_MEMBER)
} libssl_functions;

extern libssl_functions libssl;

/* Call before any use. A second call does nothing. */
int libssl_load(problem *p);

/* Why the latest call failed, on that connection or with NULL on none. Clears OpenSSL's errors. */
const char *libssl_reason(const SSL *ssl);

/* A context that agrees only to what worker/tls/record.h can carry on with, whatever OpenSSL's own
 * configuration says; or NULL. */
SSL_CTX *libssl_context(const SSL_METHOD *method, int oldest_version);

/* The client's side of a new connection, which accepts only a certificate for `host`; or NULL. */
SSL *libssl_client(SSL_CTX *context, const char *host);
