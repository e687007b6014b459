#include "cluster/host.h"

#include <stdarg.h>
#include <stdio.h>

void host_log(struct host *host, const char *format, ...)
{
    if (!host->log && !host->tap)
        return;
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (host->log)
        host->log(host->log_context, line);
    if (host->tap)
        host->tap->on_log(host->tap, line);
}

uint64_t host_new_id(struct host *host)
{
    uint64_t id = rng_next(&host->rng);
    return id ? id : 1;
}

void problem_set(struct host *host, struct problem *problem, const char *format, ...)
{
    struct problem latest;
    va_list args;
    va_start(args, format);
    vsnprintf(latest.text, sizeof latest.text, format, args);
    va_end(args);
    if (strcmp(latest.text, problem->text) != 0)
        host_log(host, "problem: %s", latest.text);
    *problem = latest;
}
