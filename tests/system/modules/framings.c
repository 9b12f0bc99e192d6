/* One pipeline for each stock framing. Each frame comes back between < and >. */
#include <ferry.h>

static int bracket_read(ferry_ctx *ctx, ferry_msg *frame) {
    ferry_write(ctx, FERRY_STR("<"));
    ferry_write(ctx, ferry_msg_bytes(frame));
    return ferry_write(ctx, FERRY_STR(">"));
}

FERRY_MODULE(m) {
    const ferry_length_field stripped = {.width = 2, .strip = 2, .prepend = true};
    /* A type byte, then a length that counts the whole frame. */
    const ferry_length_field whole = {
        .offset = 1, .width = 3, .adjustment = -4, .little_endian = true};
    FERRY_HANDLER(m, "bracket", .read = bracket_read);
    ferry_framing_delimiter(m, "cut-delimiter", FERRY_STR("--"));
    ferry_framing_fixed(m, "cut-fixed", 3);
    ferry_framing_length(m, "cut-stripped", &stripped, sizeof stripped);
    ferry_framing_length(m, "cut-whole", &whole, sizeof whole);
    ferry_pipeline(m, "line", "lines bracket");
    ferry_pipeline(m, "delimiter", "cut-delimiter bracket");
    ferry_pipeline(m, "fixed", "cut-fixed bracket");
    ferry_pipeline(m, "stripped", "cut-stripped bracket");
    return ferry_pipeline(m, "whole", "cut-whole bracket");
}
