/* The counters and gauges that modules register. */
#pragma once

#include "worker/module/registry.h"

struct ferry_metric {
    entry entry;
    const char *help;
    bool gauge;
};

/* NULL if the entry is something else. */
const ferry_metric *metric_from(const entry *e);
