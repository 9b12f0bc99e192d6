/* Handlers that cut a stream into frames: by lines, a delimiter, a fixed length or a length field.
 */
#include "worker/module/registry.h"
#include "worker/protocols/protocols.h"

static ptrdiff_t frame_refuse(ferry_ctx *ctx, int code, const char *cause) {
    ferry_fire_error(ctx, code, cause);
    ferry_finish(ctx); /* there is no finding the next frame */
    return 0;
}

static ptrdiff_t frame_too_big(ferry_ctx *ctx) {
    return frame_refuse(ctx, FERRY_ETOOBIG, "the frame is larger than max_message");
}

static ptrdiff_t split_at(ferry_ctx *ctx, ferry_str in, ferry_str delimiter, bool drop_return) {
    size_t seen = ferry_decode_seen(ctx),
           from = seen < delimiter.len ? 0 : seen - delimiter.len + 1;
    const char *end = delimiter.len == 1
                          ? memchr(in.ptr + from, delimiter.ptr[0], in.len - from)
                          : memmem(in.ptr + from, in.len - from, delimiter.ptr, delimiter.len);
    if (!end)
        return in.len >= ferry_max_message(ctx) + delimiter.len + drop_return ? frame_too_big(ctx)
                                                                              : 0;

    ferry_str frame = {in.ptr, (size_t)(end - in.ptr)};
    if (drop_return && frame.len && end[-1] == '\r') frame.len--;
    if (frame.len > ferry_max_message(ctx)) return frame_too_big(ctx);
    ferry_fire_bytes(ctx, frame);
    return end + delimiter.len - in.ptr;
}

static ptrdiff_t lines_decode(ferry_ctx *ctx, ferry_str in) {
    return split_at(ctx, in, FERRY_STR("\n"), true);
}

static ptrdiff_t delimiter_decode(ferry_ctx *ctx, ferry_str in) {
    return split_at(ctx, in, *(const ferry_str *)ferry_handler_arg(ctx), false);
}

int ferry_framing_delimiter(ferry_module *m, const char *name, ferry_str delimiter) {
    if (!delimiter.len) return registry_fail(m, FERRY_EINVAL, "a delimiter must not be empty");
    ferry_str *kept = registry_alloc(sizeof *kept + delimiter.len);
    *kept = (ferry_str){memcpy(kept + 1, delimiter.ptr, delimiter.len), delimiter.len};
    return FERRY_HANDLER(m, name, .decode = delimiter_decode, .arg = kept);
}

static ptrdiff_t fixed_decode(ferry_ctx *ctx, ferry_str in) {
    size_t length = *(const size_t *)ferry_handler_arg(ctx);
    if (length > ferry_max_message(ctx)) return frame_too_big(ctx);
    if (in.len < length) return 0;
    ferry_fire_bytes(ctx, (ferry_str){in.ptr, length});
    return (ptrdiff_t)length;
}

int ferry_framing_fixed(ferry_module *m, const char *name, size_t length) {
    if (!length) return registry_fail(m, FERRY_EINVAL, "a fixed frame needs a length above 0");
    size_t *kept = registry_alloc(sizeof *kept);
    *kept = length;
    return FERRY_HANDLER(m, name, .decode = fixed_decode, .arg = kept);
}

/* How far the field's byte of that index is shifted in its value. */
static unsigned field_shift(const ferry_length_field *field, uint32_t index) {
    return 8 * (field->little_endian ? index : field->width - 1 - index);
}

static ptrdiff_t length_decode(ferry_ctx *ctx, ferry_str in) {
    const ferry_length_field *field = ferry_handler_arg(ctx);
    size_t head = (size_t)field->offset + field->width;
    if (in.len < head) return 0;
    uint64_t stated = 0;
    for (uint32_t i = 0; i < field->width; i++)
        stated |= (uint64_t)(uint8_t)in.ptr[field->offset + i] << field_shift(field, i);

    if (stated > INT64_MAX / 2) return frame_too_big(ctx);
    int64_t rest = (int64_t)stated + field->adjustment;
    if (rest < 0 || head + (size_t)rest < field->strip)
        return frame_refuse(ctx, FERRY_EPROTOCOL, "the frame's length is shorter than its head");
    if ((size_t)rest > ferry_max_message(ctx)) return frame_too_big(ctx);
    size_t length = head + (size_t)rest;
    if (in.len < length) return 0;
    ferry_fire_bytes(ctx, (ferry_str){in.ptr + field->strip, length - field->strip});
    return (ptrdiff_t)length;
}

static int length_write(ferry_ctx *ctx, ferry_msg *msg) {
    const ferry_length_field *field = ferry_handler_arg(ctx);
    if (!ferry_msg_is_bytes(msg)) return ferry_write_msg(ctx, msg);
    int64_t stated = (int64_t)ferry_msg_bytes(msg).len - field->adjustment;
    if (stated < 0) return FERRY_EINVAL;
    if (field->width < 8 && stated >> 8 * field->width) return FERRY_ETOOBIG;
    char head[8];
    for (uint32_t i = 0; i < field->width; i++) head[i] = (char)(stated >> field_shift(field, i));
    int code = ferry_write(ctx, (ferry_str){head, field->width});
    return code ? code : ferry_write_msg(ctx, msg);
}

int ferry_framing_length(ferry_module *m, const char *name, const ferry_length_field *field,
                         size_t size) {
    ferry_length_field *kept = registry_alloc(sizeof *kept);
    if (registry_copy_struct(m, kept, sizeof *kept, field, size)) return registry_error();
    if (kept->width < 1 || kept->width > 8)
        return registry_fail(m, FERRY_EINVAL, "a length field's width must be 1 to 8");
    if (kept->prepend && kept->offset)
        return registry_fail(m, FERRY_EINVAL, "a length field with an offset cannot be prepended");
    return FERRY_HANDLER(m, name, .decode = length_decode, .arg = kept,
                         .write = kept->prepend ? length_write : NULL);
}

int framing_register(ferry_module *m) {
    return FERRY_HANDLER(m, "lines", .decode = lines_decode);
}
