/* An outlet's slower way, through the earlier handlers. */
#include "worker/pipeline/outlet.h"

buffer outlet_detour;

int outlet_send_detour(ferry_ctx *ctx) {
    buffer bytes = outlet_detour; /* one of them may open an outlet of its own */
    outlet_detour = (buffer){0};
    return ctx_write_buffer(ctx, &bytes);
}
