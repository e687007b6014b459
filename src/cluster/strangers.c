#include "cluster/strangers.h"

enum { REMEMBERED_TIMEOUTS = 10 };

static struct problem *find(struct strangers *s, const char *text)
{
    for (size_t i = 0; i < COUNT_OF(s->problems); i++)
        if (strncmp(s->problems[i].text, text, sizeof s->problems[i].text - 1) == 0)
            return &s->problems[i];
    return NULL;
}

void strangers_note(struct strangers *s, struct host *host, const char *why)
{
    struct problem *problem = find(s, why);
    problem = problem ? problem : find(s, "");
    if (!problem)
        return;
    problem_set(host, problem, "%s", why);
    s->until[problem - s->problems] = host_after(host, host_timeouts(host, REMEMBERED_TIMEOUTS));
}

void strangers_turn(struct strangers *s, const struct host *host)
{
    for (size_t i = 0; i < COUNT_OF(s->problems); i++)
        if (host_reached(host, s->until[i]))
            problem_clear(&s->problems[i]);
}
