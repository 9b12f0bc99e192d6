/* Writes the MessagePack-RPC responses that are not on the fast path. */
#include "worker/protocols/rpc/reply.h"

#include "shared/base/text.h"

#include <stdio.h>

void reply_put_failure(ferry_out *out, ferry_str id, int code, ferry_str cause) {
    char text[1100];
    size_t used = (size_t)snprintf(text, sizeof text, "%s: ", ferry_error_name(code));
    /* Clients decode it as UTF-8, and a cause may quote any bytes or have been cut anywhere. */
    while (cause.len && used + 4 <= sizeof text) {
        size_t length = text_utf8_length(cause);
        memcpy(text + used, length ? cause.ptr : "?", length ? length : 1);
        length += !length;
        used += length;
        cause = text_after(cause, length);
    }
    writer_restart(out);
    ferry_put_array(out, 4);
    ferry_put_uint(out, 1);
    writer_put_packed(out, id, 1);
    ferry_put_str(out, (ferry_str){text, used});
    ferry_put_nil(out);
}
