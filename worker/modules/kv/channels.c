/* The commands on channels. A channel is a topic: the host delivers its messages, and moves the
 * subscriptions at a reload. The names are kept here too, because replies list and count them. */
#include "commands.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_MOST = 1024 };

/* It begins with its name, so that a name alone can be searched for. */
typedef struct channel {
    ferry_str name;
    int64_t subscribers;
    char bytes[];
} channel;

static void *channels; /* those with a subscriber in this worker */
static int64_t max_subscriptions;

static int name_compare(const void *left, const void *right) {
    const ferry_str *a = left, *b = right;
    return a->len == b->len ? memcmp(a->ptr, b->ptr, a->len) : a->len < b->len ? -1 : 1;
}

static channel *channel_find(void *const *tree, ferry_str name) {
    channel **found = tfind(&name, tree, name_compare);
    return found ? *found : NULL;
}

static void channel_leave(void *left) {
    channel *c = left;
    if (--c->subscribers) return;
    tdelete(c, &channels, name_compare);
    free(c);
}

static channel *channel_join(ferry_str name) {
    channel *c = channel_find(&channels, name);
    if (!c) {
        if (!(c = calloc(1, sizeof *c + name.len))) return NULL;
        c->name = (ferry_str){memcpy(c->bytes, name.ptr, name.len), name.len};
    }
    c->subscribers++;
    if (tsearch(c, &channels, name_compare)) return c;
    channel_leave(c);
    return NULL;
}

static int subscriptions_add(subscriptions *s, ferry_str name) {
    channel *c = channel_join(name);
    if (!c) return FERRY_ENOMEM;
    if (!tsearch(c, &s->tree, name_compare)) {
        channel_leave(c);
        return FERRY_ENOMEM;
    }
    s->count++;
    return 0;
}

static void name_save(const void *node, VISIT visit, void *out) {
    if (visit == postorder || visit == leaf) ferry_put_bin(out, (*(channel *const *)node)->name);
}

static int subscriptions_save(const void *state, ferry_out *out, uint32_t version) {
    const subscriptions *s = state;
    int code = ferry_put_array(out, s->count);
    twalk_r(s->tree, name_save, out);
    return code;
}

static int subscriptions_restore(void *state, ferry_in *in, uint32_t version) {
    for (uint32_t left = ferry_get_array(in); left; left--) {
        ferry_str name = ferry_get_str(in);
        int code = ferry_in_error(in) ? ferry_in_error(in) : subscriptions_add(state, name);
        if (code) return code;
    }
    return ferry_end(in);
}

static void subscriptions_release(void *state) {
    tdestroy(((subscriptions *)state)->tree, channel_leave);
}

static int confirm(ferry_ctx *ctx, ferry_str what, const ferry_str *name, uint32_t count) {
    resp_array(ctx, 3);
    resp_string(ctx, what);
    name ? resp_string(ctx, *name) : resp_nil(ctx);
    return resp_integer(ctx, count);
}

static int refuse_name(ferry_ctx *ctx) {
    return resp_error(ctx, "ERR a channel's name has at most %d bytes", NAME_MOST);
}

static int subscribe(ferry_ctx *ctx, subscriptions *s, ferry_str name) {
    if (!channel_find(&s->tree, name)) {
        if (name.len > NAME_MOST) return refuse_name(ctx);
        if (s->count >= max_subscriptions)
            return resp_error(ctx, "ERR this connection is at 'max_subscriptions'");
        int code = ferry_subscribe(ctx, name);
        if (code || (code = subscriptions_add(s, name))) return code;
    }
    return confirm(ctx, FERRY_STR("subscribe"), &name, s->count);
}

static int unsubscribe(ferry_ctx *ctx, subscriptions *s, ferry_str name) {
    channel *c = channel_find(&s->tree, name);
    if (c) {
        ferry_unsubscribe(ctx, name);
        tdelete(c, &s->tree, name_compare);
        s->count--;
    }
    int code = confirm(ctx, FERRY_STR("unsubscribe"), &name, s->count);
    if (c) channel_leave(c); /* last, because the name may be the channel's own */
    return code;
}

int channels_subscribe(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    int code = 0;
    for (size_t i = 0; i < count && !code; i++) code = subscribe(ctx, ferry_state(ctx), args[i]);
    return code;
}

int channels_unsubscribe(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    subscriptions *s = ferry_state(ctx);
    if (!count && !s->count) return confirm(ctx, FERRY_STR("unsubscribe"), NULL, 0);
    int code = 0;
    for (size_t i = 0; i < count && !code; i++) code = unsubscribe(ctx, s, args[i]);
    while (!count && s->count && !code) code = unsubscribe(ctx, s, (*(channel **)s->tree)->name);
    return code;
}

/* Subscribers in every worker get the message. The reply counts those in this one. */
int channels_publish(ferry_ctx *ctx, const ferry_str *args, size_t count) {
    if (args[0].len > NAME_MOST) return refuse_name(ctx);
    ferry_out *message = ferry_pack();
    ferry_put_bin(message, args[1]);
    int code = ferry_publish(args[0], message);
    if (code) return resp_error(ctx, "ERR cannot publish: %s", ferry_error_name(code));
    const channel *c = channel_find(&channels, args[0]);
    return resp_integer(ctx, c ? c->subscribers : 0);
}

static int string_append(ferry_out *wire, ferry_str text) {
    char room[RESP_HEAD_MOST];
    ferry_append(wire, resp_print_head(room + sizeof room, '$', (int64_t)text.len));
    ferry_append(wire, text);
    return ferry_append(wire, FERRY_STR("\r\n"));
}

/* Runs once for a message, however many subscribers this worker has. Other modules may publish any
 * value on the same topic; one that is not a string arrives as msgpack. */
static int message_encode(ferry_str topic, ferry_in *values, ferry_out *wire, void *arg) {
    ferry_kind kind = ferry_peek(values);
    ferry_str payload = FERRY_STR("");
    if (kind == FERRY_STRING || kind == FERRY_BINARY)
        payload = ferry_get_str(values);
    else if (kind != FERRY_END)
        payload = ferry_get_packed(values);
    ferry_append(wire, FERRY_STR("*3\r\n$7\r\nmessage\r\n"));
    string_append(wire, topic);
    return string_append(wire, payload);
}

void channels_prepare(ferry_module *m, ferry_hooks *hooks) {
    max_subscriptions = ferry_setting_int(m, "max_subscriptions", 1024);
    hooks->encode = message_encode;
    hooks->state = (ferry_state_spec){.size = sizeof(subscriptions),
                                      .version = 1,
                                      .save = subscriptions_save,
                                      .restore = subscriptions_restore,
                                      .release = subscriptions_release};
}
