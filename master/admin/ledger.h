/* The totals of every method, route, task and module's metric. They are kept by name, so they run
 * on from one worker, generation and master to the next. */
#pragma once

#include "master/reload/carry.h"
#include "master/supervise/generation.h"

typedef enum series_type { SERIES_CALLS, SERIES_COUNTER, SERIES_GAUGE } series_type;

typedef struct tally {
    uint64_t count, failures; /* a gauge's count is signed */
    double seconds;
    uint64_t buckets[METER_BUCKETS];
} tally;

/* It lasts as long as the master. Its texts have been through label_clean. */
typedef struct series {
    series_type type;
    char *kind, *module, *name, *help;
    char *labels; /* kind="...",module="...",name="...", as Prometheus has them; also its key */
    tally *ended; /* what workers that have ended counted, or NULL */
    size_t row;   /* while a reading is taken: its row there, from 1 */
} series;

typedef struct reading_row {
    const series *series;
    tally tally;
} reading_row;

/* One moment's totals of all that living generations have registered. */
typedef struct reading {
    reading_row *rows; /* the caller frees them */
    size_t count;
} reading;

reading ledger_read(void);

/* Takes over the meters of a worker that has been reaped, before its seat is reset. */
void ledger_settle(const child *c);

void ledger_carry(carrier *c);
