/* Plays one input twice: as one read, and as its plan says. */
#include "tests/fuzz/conversation.h"

#include <sys/param.h>

enum { STEP_LENGTH = 0x0f, STEP_RELOAD = 0x40, STEP_LONG = 0x80, MOST_RELOADS = 4 };

/* Starting a harness costs more than a play, and only stopping it frees the clients. */
enum { PLAYS_PER_HARNESS = 64 };

static void send_by_plan(const conversation *c, ferry_client *client, ferry_str plan,
                         ferry_str bytes) {
    for (size_t i = 0, reloads = 0; bytes.len; i++) {
        uint8_t step = (uint8_t)plan.ptr[i % plan.len];
        size_t length = ((size_t)(step & STEP_LENGTH) + 1) * (step & STEP_LONG ? 16 : 1);
        length = MIN(length, bytes.len);
        ferry_client_send(client, (ferry_str){bytes.ptr, length});
        bytes = text_after(bytes, length);
        if (!(step & STEP_RELOAD) || reloads++ >= MOST_RELOADS) continue;
        if (ferry_harness_reload(c->init, false) && !c->may_hold)
            fuzz_expect_same(FERRY_STR("a reload"), text_from(ferry_harness_error()));
    }
}

static buffer conversation_play(const conversation *c, ferry_str plan, ferry_str bytes) {
    buffer heard = {0};
    static size_t plays;
    if (!plays) fuzz_start(c->init, c->setting);
    ferry_client *client = ferry_client_connect(c->pipeline);
    MUST(client);
    if (c->greeting) ferry_client_send(client, text_from(c->greeting));
    if (plan.len)
        send_by_plan(c, client, plan, bytes);
    else
        ferry_client_send(client, bytes);
    ferry_client_end(client);
    conversation_add(&heard, ferry_client_take(client));
    MUST(ferry_client_sees_end(client));
    if (c->conclude) c->conclude(&heard);
    ferry_client_reset(client);
    plays = c->fresh ? 0 : (plays + 1) % PLAYS_PER_HARNESS;
    if (!plays) ferry_harness_stop();
    return heard;
}

void conversation_check(const conversation *c, ferry_str input) {
    ferry_str plan = input_word(&input);
    buffer whole = conversation_play(c, FERRY_STR(""), input);
    buffer planned = conversation_play(c, plan, input);
    fuzz_expect_same(buffer_bytes(&whole), buffer_bytes(&planned));
    buffer_free(&whole);
    buffer_free(&planned);
}

size_t conversation_find(const buffer *heard, const char *text) {
    ferry_str all = buffer_bytes(heard);
    const char *found = memmem(all.ptr, all.len, text, strlen(text));
    return found ? (size_t)(found - all.ptr) : SIZE_MAX;
}

void conversation_merge_refusals(buffer *heard, size_t before, const char *const *refusals) {
    size_t first = SIZE_MAX;
    for (; *refusals; refusals++) first = MIN(first, conversation_find(heard, *refusals));
    if (first == SIZE_MAX) return;
    buffer_truncate(heard, first - MIN(first, before));
    conversation_add(heard, FERRY_STR("(refused)"));
}

void conversation_omit(buffer *heard, const char *start, size_t after) {
    for (size_t at; (at = conversation_find(heard, start)) != SIZE_MAX;) {
        ferry_str all = buffer_bytes(heard);
        ferry_str rest = text_after(all, MIN(at + strlen(start) + after, all.len));
        memmove((char *)all.ptr + at, rest.ptr, rest.len);
        buffer_truncate(heard, at + rest.len);
    }
}
