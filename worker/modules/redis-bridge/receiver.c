/* Follows the stream, and publishes the entries of other servers. The position advances with each
 * publish, in the same callback, so a move or a broken connection falls between two entries. */
#include "bridge.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_MS = 2000, MOST_PER_READ = 256, BYTES_PER_READ = 1 << 20 };

/* A count that suited small entries may meet large ones. Such a reply is dropped, and the next
 * connection starts again from one entry. */
enum { LONGEST_REPLY = 4 * BYTES_PER_READ };

enum { FIELD_NUMBER = 1, FIELD_ORIGIN = 3, FIELD_TOPIC = 5, FIELD_VALUES = 7, FIELD_WORDS = 8 };

#define NONSENSE "its reply to a read makes no sense"

/* A new connection's first read does not block, so that the connection is soon known to be good. */
static void receiver_read(ferry_ctx *link, const bridge *b, unsigned blocks) {
    char count[16], duration[16];
    snprintf(count, sizeof count, "%" PRIu32, b->per_read);
    snprintf(duration, sizeof duration, "%u", blocks);
    const char *words[] = {"XREAD",  "COUNT",   count,     "BLOCK",
                           duration, "STREAMS", b->stream, b->position};
    link_send(link, sizeof words / sizeof *words, words, NULL, blocks);
    if (b->per_read > 1) link_limit_reply(link, LONGEST_REPLY + (size_t)settings.max_message);
}

static void receiver_ready(ferry_ctx *link, bridge *b) {
    b->per_read = 1;
    if (b->position[0])
        receiver_read(link, b, 1);
    else
        link_send(link, 6, (const char *[]){"XREVRANGE", b->stream, "+", "-", "COUNT", "1"}, NULL,
                  0);
}

static ferry_str reply_text(const redisReply *r) {
    return r->type == REDIS_REPLY_STRING ? (ferry_str){r->str, r->len} : FERRY_STR("");
}

static bool entry_is_whole(const redisReply *entry) {
    size_t id_length = reply_is_array(entry, 2) ? reply_text(entry->element[0]).len : 0;
    return id_length && id_length < POSITION_BYTES;
}

/* NULL if something other than a bridge wrote it. */
static redisReply *const *entry_fields(const redisReply *entry) {
    const redisReply *fields = entry->element[1];
    if (!reply_is_array(fields, FIELD_WORDS)) return NULL;
    return ferry_str_equal(reply_text(fields->element[0]), FERRY_STR("number")) ? fields->element
                                                                                : NULL;
}

/* The numbers go back if Redis loses data, and then say nothing of what was missed. */
static void entry_pass(bridge *b, const redisReply *entry) {
    redisReply *const *fields = entry_fields(entry);
    if (fields) {
        uint64_t number = strtoull(reply_text(fields[FIELD_NUMBER]).ptr, NULL, 10);
        uint64_t expected = b->entry_number + 1;
        if (b->position[0] && number > expected) b->tallies[MISSED] += number - expected;
        b->entry_number = number;
    }
    memcpy(b->position, entry->element[0]->str, entry->element[0]->len + 1);
}

/* Leaving the actor out keeps the message from going back to Redis. */
static int entry_publish(ferry_ctx *actor, bridge *b, const redisReply *entry) {
    redisReply *const *fields = entry_fields(entry);
    if (!fields) return FERRY_EPROTOCOL;
    ferry_str topic = reply_text(fields[FIELD_TOPIC]);
    if (ferry_str_equal(reply_text(fields[FIELD_ORIGIN]), ferry_cstr(b->origin)) ||
        !settings_has_topic(topic))
        return 0;
    ferry_in *in = ferry_unpack(reply_text(fields[FIELD_VALUES]));
    ferry_out *values = ferry_pack();
    while (ferry_peek(in) != FERRY_END && !ferry_copy(values, in)) continue;
    if (ferry_end(in)) return FERRY_EPROTOCOL;
    int failed = ferry_publish_except(topic, values, ferry_handle_of(actor));
    b->tallies[RECEIVED] += !failed;
    return failed;
}

static size_t entry_bytes(const redisReply *entry) {
    const redisReply *fields = entry->element[1];
    size_t bytes = 0;
    for (size_t i = 0; fields->type == REDIS_REPLY_ARRAY && i < fields->elements; i++)
        bytes += reply_text(fields->element[i]).len;
    return bytes;
}

/* Redis limits a read by its count of entries alone, so the count follows their size. What is not
 * taken is read again, once the bus has had time for the rest. */
static const char *entries_take(ferry_ctx *actor, bridge *b, const redisReply *entries) {
    if (entries->type != REDIS_REPLY_ARRAY) return NONSENSE;
    uint32_t taken = 0;
    size_t bytes = 0;
    for (; taken < entries->elements && bytes < BYTES_PER_READ; taken++) {
        const redisReply *entry = entries->element[taken];
        if (!entry_is_whole(entry)) return NONSENSE;
        int failed = entry_publish(actor, b, entry);
        if (failed == FERRY_EBUSY || failed == FERRY_ENOMEM) break;
        b->tallies[MALFORMED] += failed != 0;
        bytes += entry_bytes(entry);
        entry_pass(b, entry);
    }
    if (taken < entries->elements || bytes >= BYTES_PER_READ)
        b->per_read = taken ? taken : 1;
    else if (taken == b->per_read)
        b->per_read = taken < MOST_PER_READ / 2 ? taken * 2 : MOST_PER_READ;
    return NULL;
}

static const char *end_take(bridge *b, const redisReply *last) {
    if (reply_is_array(last, 0))
        snprintf(b->position, sizeof b->position, "0");
    else if (reply_is_array(last, 1) && entry_is_whole(last->element[0]))
        entry_pass(b, last->element[0]);
    return b->position[0] ? NULL : NONSENSE;
}

static const char *receiver_reply(ferry_ctx *link, bridge *b, const redisReply *r) {
    const char *why = NULL;
    if (!b->position[0])
        why = end_take(b, r);
    else if (reply_is_array(r, 1) && reply_is_array(r->element[0], 2))
        why = entries_take(ferry_owner(link), b, r->element[0]->element[1]);
    else if (r->type != REDIS_REPLY_NIL)
        why = NONSENSE;
    if (!why) receiver_read(link, b, BLOCK_MS);
    return why;
}

const role receiver_role = {"receiver", receiver_ready, receiver_reply};
