/* Reads certificates and keys from the bytes of PEM files. `path` names the file in problems. */
#pragma once

#include "shared/tls/libssl.h"

/* At least one, in the file's order; or NULL. */
STACK_OF(X509) * pem_read_certificates(ferry_str bytes, const char *path, problem *p);
void pem_free_certificates(STACK_OF(X509) * all); /* NULL is harmless */

EVP_PKEY *pem_read_key(ferry_str bytes, const char *path, problem *p);
