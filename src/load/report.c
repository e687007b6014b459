#include "load/load.h"

static double in_units(struct span d, int64_t unit_ns)
{
    return (double)d.ns / (double)unit_ns;
}

static json_t *latency_report(const struct histogram *h)
{
    return json_pack("{sf sf sf sf sf}", "p50", in_units(histogram_quantile(h, 0.5), NS_PER_US),
                     "p90", in_units(histogram_quantile(h, 0.9), NS_PER_US), "p99",
                     in_units(histogram_quantile(h, 0.99), NS_PER_US), "p999",
                     in_units(histogram_quantile(h, 0.999), NS_PER_US), "max",
                     in_units(h->longest, NS_PER_US));
}

bool load_promises_kept(const struct load_result *result)
{
    return result->overlaps == 0 && result->stale_tokens == 0 && result->lost == 0;
}

json_t *load_report(const struct load_plan *plan, const struct load_result *result)
{
    double seconds = in_units(result->elapsed, NS_PER_S);
    json_t *report = json_pack(
        "{si si sf sI sf so sI sI sI}", "clients", plan->connections, "pipeline", plan->depth,
        "seconds", seconds, "grants", (json_int_t)result->grants, "grants_per_s",
        (double)result->grants / seconds, "latency_us", latency_report(&result->latency),
        "overlaps", (json_int_t)result->overlaps, "stale_tokens", (json_int_t)result->stale_tokens,
        "lost", (json_int_t)result->lost);
    if (plan->one_name)
        json_object_set_new(report, "handoffs_per_s",
                            json_real((double)result->handoffs / seconds));
    if (plan->mode == LOAD_FAILOVER)
        json_object_set_new(report, "failover_ms",
                            json_real(in_units(result->failover, NS_PER_MS)));
    return report;
}
