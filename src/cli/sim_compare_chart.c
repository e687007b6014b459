/* The comparison as a chart: a panel for each main figure, with a bar for each size and rival. */
#include "cli/sim_compare.h"
#include "report/chart.h"
#include "report/svg.h"

static const struct subject {
    enum figure figure;
    const char *title, *unit;
} SUBJECTS[] = {
    {LONE_MESSAGES, "One requester: messages", "per entry and exit"},
    {LONE_ROUND_TRIPS_WITH_LEDGER, "One requester: time to the grant", "round trips"},
    {CONTENDED_MESSAGES, "Contention: messages", "per entry and exit"},
    {FAIRNESS, "Contention: fairness to clients", "Jain's index; 1 is even"},
    {LONGEST_WAIT_MS, "Contention: the longest wait", "ms"},
    {COORDINATOR_CRASH_MS, "Recovery from the coordinator's crash", "ms"},
    {ELECTION_BEST, "Election: best case", "messages"},
    {ELECTION_WORST, "Election: worst case", "messages"},
};

/* What a panel points to. */
struct bars {
    struct chart_series series[FAMILY_MAX];
    double heights[FAMILY_MAX][NODES_MAX];
    const char *sizes[NODES_MAX];
};

static struct chart_panel make_panel(const struct subject *s, const struct family *f,
                                     struct bars *bars)
{
    static const char *const DIGITS[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};
    for (size_t i = 0; i < f->count; i++) {
        for (size_t size = 0; size < f->size_count; size++) {
            bars->heights[i][size] = f->trials[size][i].figures[s->figure];
            bars->sizes[size] = DIGITS[f->trials[size][i].nodes];
        }
        bars->series[i] = (struct chart_series){
            .kind = CHART_BARS,
            .name = f->rivals[i].name,
            .colour = svg_colour(f->elections ? FAMILY_MAX + i : i),
            .count = f->size_count,
            .y = bars->heights[i],
        };
    }
    return (struct chart_panel){.title = s->title,
                                .x_label = "nodes",
                                .y_label = s->unit,
                                .series = bars->series,
                                .series_count = f->count,
                                .categories = bars->sizes,
                                .category_count = f->size_count};
}

void compare_draw(struct buffer *out, const struct family *mutexes, const struct family *elections)
{
    struct bars bars[COUNT_OF(SUBJECTS)];
    struct chart_panel panels[COUNT_OF(SUBJECTS)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(SUBJECTS); i++) {
        const struct family *f = SUBJECTS[i].figure >= ELECTION_BEST ? elections : mutexes;
        if (f->size_count > 0)
            panels[count++] = make_panel(&SUBJECTS[i], f, &bars[i]);
    }
    chart_draw(out, "The algorithms in the simulator, on links of 1 ms", panels, count, 2);
}
