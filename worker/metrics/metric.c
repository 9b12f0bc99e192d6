/* The counters and gauges that modules register. Each keeps its value in a meter's count. */
#include "worker/metrics/metric.h"

#include "worker/metrics/meter.h"
#include "worker/self.h"

static registry_kind metric_kind = {.noun = "metric", .metered = true};

const ferry_metric *metric_from(const entry *e) {
    return e->kind == &metric_kind ? (const ferry_metric *)e : NULL;
}

static ferry_metric *metric_register(ferry_module *m, const char *name, const char *help,
                                     bool gauge) {
    name = ferry_cstr(name).ptr;
    if (!meter_name_is_valid(name))
        registry_fail(m, FERRY_EINVAL,
                      "metric \"%s\": a name is a letter and then letters, digits or \"_\", and "
                      "neither starts with \"ferry_\" nor ends in \"_total\"",
                      name);
    ferry_metric *metric = registry_add(m, &metric_kind, name, sizeof *metric);
    if (!metric) return NULL;
    metric->help = registry_copy_text(help && *help ? help : name);
    metric->gauge = gauge;
    return metric;
}

ferry_metric *ferry_counter(ferry_module *m, const char *name, const char *help) {
    return metric_register(m, name, help, false);
}

ferry_metric *ferry_gauge(ferry_module *m, const char *name, const char *help) {
    return metric_register(m, name, help, true);
}

int ferry_metric_add(ferry_metric *metric, int64_t amount) {
    if (UNLIKELY(!metric || (amount < 0 && !metric->gauge))) return FERRY_EINVAL;
    if (UNLIKELY(!self_on_loop)) return FERRY_EROLE;
    meter_of(&metric->entry)->count += (uint64_t)amount;
    return 0;
}

int ferry_metric_set(ferry_metric *gauge, int64_t value) {
    if (UNLIKELY(!gauge || !gauge->gauge)) return FERRY_EINVAL;
    if (UNLIKELY(!self_on_loop)) return FERRY_EROLE;
    meter_of(&gauge->entry)->count = (uint64_t)value;
    return 0;
}
