/* What ferry_tls_info tells about a session, in the form of shared/tls/plaintext.h. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/tls/libssl.h"

/* Appends to `into`. Returns 0, or a failure if memory is short. */
int details_write(SSL *ssl, buffer *into);
