/* The stock framings. The input's first word chooses one, and gives its parameters. */
#include "tests/fuzz/conversation.h"

static ferry_str recipe;

static int frame_read(ferry_ctx *ctx, ferry_msg *msg) {
    ferry_write(ctx, FERRY_STR("["));
    ferry_write_msg(ctx, msg);
    return ferry_write(ctx, FERRY_STR("]"));
}

static int frame_error(ferry_ctx *ctx, int code, const char *cause) {
    ferry_write(ctx, ferry_cstr(ferry_error_name(code)));
    return 0;
}

static ferry_length_field field_from(ferry_str digits) {
    ferry_length_field field = {0};
    field.offset = input_byte(&digits) % 4;
    field.width = input_byte(&digits) % 8 + 1;
    field.adjustment = input_byte(&digits) % 16 - 8;
    field.strip = input_byte(&digits) % 16;
    field.little_endian = input_byte(&digits) % 2;
    field.prepend = input_byte(&digits) % 2 && !field.offset;
    return field;
}

static int framing_init(ferry_module *m) {
    ferry_str rest = recipe;
    uint8_t kind = input_byte(&rest);
    FERRY_HANDLER(m, "show", .read = frame_read, .error = frame_error);
    if (kind == 'd' && rest.len) {
        ferry_framing_delimiter(m, "frames", rest);
    } else if (kind == 'f') {
        ferry_framing_fixed(m, "frames", input_byte(&rest) + 1);
    } else if (kind == 'n') {
        ferry_length_field field = field_from(rest);
        ferry_framing_length(m, "frames", &field, sizeof field);
    } else {
        return ferry_pipeline(m, "framed", "lines show");
    }
    return ferry_pipeline(m, "framed", "frames show");
}

void fuzz_framing(ferry_str input) {
    recipe = input_word(&input);
    conversation_check(
        &(conversation){framing_init, "max_message=16", .pipeline = "framed", .fresh = true},
        input);
}
