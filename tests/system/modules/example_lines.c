/* The smallest protocol with state. It must always compile and run exactly as it is. */
/* clang-format off */
#include <ferry.h>
#include <string.h>

/* Returns the bytes used; 0 waits for more input. */
static ptrdiff_t split(ferry_ctx *ctx, ferry_str in) {
    const char *newline = memchr(in.ptr, '\n', in.len);
    if (!newline) return 0;
    ferry_fire_bytes(ctx, (ferry_str){in.ptr, (size_t)(newline - in.ptr)});
    return newline - in.ptr + 1;
}

static int echo(ferry_ctx *ctx, ferry_msg *line) {
    uint64_t *lines = ferry_state(ctx); /* zeroed by the host */
    ++*lines;
    ferry_write(ctx, ferry_msg_bytes(line));
    return ferry_write(ctx, FERRY_STR("\n"));
}

static int save(const void *state, ferry_out *out, uint32_t version) {
    return ferry_put_uint(out, *(const uint64_t *)state);
}

static int restore(void *state, ferry_in *in, uint32_t version) {
    *(uint64_t *)state = ferry_get_u64(in);
    return ferry_end(in);
}

FERRY_MODULE(m) {
    FERRY_HANDLER(m, "split", .decode = split);
    FERRY_HANDLER(m, "echo", .read = echo,
                  .state = {.size = sizeof(uint64_t), .version = 1, .save = save, .restore = restore});
    return ferry_pipeline(m, "line-echo", "split echo");
}
