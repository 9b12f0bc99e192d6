/* Registered tasks, and the two ends of the rings that carry them. */
#pragma once

#include "shared/memory/arena.h"
#include "worker/module/registry.h"
#include "worker/task/future.h"

typedef struct task {
    entry entry;
    ferry_fn *fn;
    void *arg;
} task;

extern registry_kind task_kind;

/* Registers something that task workers can run. Protocols give kinds of their own. */
task *task_add(ferry_module *m, registry_kind *kind, const char *name, ferry_fn *fn, void *arg);

/* The task of an id that came through shared memory, or NULL. */
const task *task_by_id(uint32_t id);

/* Submitting, in every worker. A `timeout` of 0 means task_timeout. */
void submit_start(void);
void submit_stop(void);
future *submit_task(const task *t, ferry_str args, uint64_t timeout);
uint32_t submit_outstanding(void);
uint64_t submit_total(void); /* accepted so far */

/* Wakes one sleeping task worker. Unless `urgent`, one that is spinning will do. */
void submit_wake_consumer(bool urgent);

/* Running, in task workers. */
void runner_start(void);
void runner_resign(void); /* takes no more tasks */

/* Results in this worker's arena. They are read roughly in order, so unless it is `thorough`,
 * reclaiming stops at the first that is still in use. */
void lent_adopt(void); /* before anything is stored in the arena */
void lent_add(const task_cell *cell, uint64_t state, task_payload payload);
void lent_reclaim(bool thorough);
void lent_forget(void); /* before their memory goes */

/* Payloads, which lie in their cell or in their writer's arena. */
enum { PAYLOAD_LARGE = 8192 }; /* from here on, saving a copy is worth some bookkeeping */
void payload_start(void);
void payload_stop(void);
void payload_trim(void);
size_t payload_limit(void);
bool payload_store(task_cell *cell, task_payload *payload, ferry_str bytes);
void payload_adopt(task_payload payload);
void payload_free(task_payload payload);

/* One result at a time can be written straight into the arena, by a writer that grows this way.
 * Storing it then copies nothing, and empties the buffer; it fails if the draft is not there. */
char *payload_draft_grow(buffer *bytes, size_t room);
bool payload_store_draft(task_cell *cell, buffer *bytes);
void payload_draft_end(buffer *bytes); /* before the writer is freed */

/* The pointer is NULL if the cell is damaged. */
ferry_str payload_bytes(const task_cell *cell, task_payload payload, uint32_t writer);
