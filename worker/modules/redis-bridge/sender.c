/* Writes the backlog to the stream, a batch at a time.
 *
 * A batch whose reply was lost is sent again, and the first copy may still be on its way. So Redis
 * decides, in one script: it remembers the last number that it took from each origin, and skips any
 * message up to that. The script also numbers the entries of all origins in one run. */
#include "bridge.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { BATCH_MESSAGES = 512, BATCH_BYTES = 1 << 20, FIXED_WORDS = 9 };

/* KEYS: the stream, its count of entries, the origin's last number.
 * ARGV: max_stream, the origin, the number before the batch, and then topics and values.
 *
 * Redis does not undo a script that fails, as it does at a command that the user may not run. So
 * SET is tried before any entry is added, and XTRIM comes after the entries are accounted for. */
static const char script[] =
    "local taken = tonumber(redis.call('GET', KEYS[3]) or 0)\n"
    "local count = tonumber(redis.call('GET', KEYS[2]) or 0)\n"
    "local number = tonumber(ARGV[3])\n"
    "redis.call('SET', KEYS[2], string.format('%d', count))\n"
    "for i = 4, #ARGV, 2 do\n"
    "  number = number + 1\n"
    "  if number > taken then\n"
    "    count = count + 1\n"
    "    redis.call('XADD', KEYS[1], '*', 'number', string.format('%d', count),\n"
    "               'origin', ARGV[2], 'topic', ARGV[i], 'values', ARGV[i + 1])\n"
    "  end\n"
    "end\n"
    "redis.call('SET', KEYS[2], string.format('%d', count))\n"
    "redis.call('SET', KEYS[3], string.format('%d', math.max(number, taken)), 'EX', 30 * 86400)\n"
    "redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[1])\n"
    "return number\n";

static void batch_send(ferry_ctx *link, bridge *b) {
    char count_key[LONGEST_STREAM_NAME + 16], origin_key[LONGEST_STREAM_NAME + ORIGIN_BYTES + 16];
    char most[24], before[24];
    if (!b->backlog.count) return;
    snprintf(count_key, sizeof count_key, "%s:count", settings.stream);
    snprintf(origin_key, sizeof origin_key, "%s:from:%s", settings.stream, b->origin);
    snprintf(most, sizeof most, "%" PRId64, settings.max_stream);
    snprintf(before, sizeof before, "%" PRIu64, b->backlog.confirmed);

    const char *words[FIXED_WORDS + 2 * BATCH_MESSAGES] = {
        "EVAL", script, "3", settings.stream, count_key, origin_key, most, b->origin, before};
    size_t lengths[FIXED_WORDS + 2 * BATCH_MESSAGES], offset = 0;
    int count = 0;
    for (; count < FIXED_WORDS; count++) lengths[count] = strlen(words[count]);
    while (offset < backlog_bytes(&b->backlog) && offset < BATCH_BYTES &&
           count < FIXED_WORDS + 2 * BATCH_MESSAGES) {
        backlog_message m = backlog_next(&b->backlog, &offset);
        words[count] = m.topic.ptr;
        lengths[count++] = m.topic.len;
        words[count] = m.values.ptr;
        lengths[count++] = m.values.len;
    }
    link_send(link, count, words, lengths, 0);
}

static const char *sender_reply(ferry_ctx *link, bridge *b, const redisReply *r) {
    uint64_t taken = (uint64_t)r->integer - b->backlog.confirmed;
    if (r->type != REDIS_REPLY_INTEGER || !taken || taken > b->backlog.count)
        return "its reply to a batch makes no sense";
    b->tallies[SENT] += taken;
    backlog_confirm(&b->backlog, (uint64_t)r->integer);
    batch_send(link, b);
    return NULL;
}

void sender_flush(ferry_ctx *actor) {
    ferry_ctx *link = link_find(actor, &sender_role);
    if (link && !link_is_waiting(link)) batch_send(link, ferry_state(actor));
}

const role sender_role = {"sender", batch_send, sender_reply};
