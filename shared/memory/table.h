/* The server's shared hash table. No operation waits for another process; table_layout.h says why
 * that is safe. Functions return 0 or a FERRY_E code, and FERRY_EIO means damaged memory. */
#pragma once

#include "shared/base/hash.h"
#include "shared/config/config.h"

enum { TABLE_MOST_ENTRIES = 32000000, TABLE_WRITERS = 4096 };

/* One process's view. The sizes are private, so no content can lead outside the table. */
typedef struct table {
    struct table_front *front;
    struct table_chain *chains; /* the buckets, and then the chain of free entries */
    struct table_entry *entries;
    _Atomic int64_t *soonest; /* for each group of entries */
    char *annexes;            /* for each entry */
    uint32_t capacity, entry_size, entry_count, bucket_count, group_shift;
    hash_key secret;
    struct table_writer *writer; /* this process's, from its first change on */
    uint64_t now;                /* deadlines are measured against it; the caller keeps it fresh */
} table;

size_t table_size(const config *c);

/* `memory` is aligned to 128 bytes. All zeros are an empty table, and only the pages that hold
 * keys are ever touched. A view serves one thread, and needs no clean-up. */
void table_attach(table *t, void *memory, const config *c);

/* For the master, after waitpid: completes what that process left half done, and frees what it
 * held. */
void table_release(table *t, pid_t dead);

/* The rest behave as the ferry_table functions of the same names. */

/* Copies the value to `room`, which has `entry_size` bytes and does not hold the key. */
int table_get(table *t, ferry_str key, char *room, size_t *length);
int table_ttl(table *t, ferry_str key, uint64_t *ttl);
int table_set(table *t, ferry_str key, ferry_str value, uint64_t ttl);
int table_compare_set(table *t, ferry_str key, const ferry_str *expected, ferry_str value,
                      uint64_t ttl);
int table_increment(table *t, ferry_str key, int64_t amount, uint64_t ttl, int64_t *sum);
int table_expire(table *t, ferry_str key, uint64_t ttl);
int table_delete(table *t, ferry_str key);
void table_prefetch(const table *t, const ferry_str *keys, size_t count);
