/* The comparison as text and as JSON. Both come from one list of columns. */
#include <math.h>
#include <stdio.h>

#include "cli/cli.h"
#include "cli/sim_compare.h"

enum { FORMULA = FIGURES, FORMULA_WIDTH = 9, COLUMNS_MAX = 10 };

struct column {
    int source;           /* A figure, or FORMULA plus the index of one. */
    const char *key;      /* In JSON. */
    const char *lines[2]; /* Of its heading. The wider sets its width. */
    int decimals;         /* In text. */
};

struct sheet {
    bool elections;
    const char *title;
    struct column columns[COLUMNS_MAX]; /* Up to one that has no key. */
};

static const struct sheet SHEETS[] = {
    {false,
     "One requester that is not the coordinator: messages for an entry and its exit.\n"
     "Voting asks m = N-1 other nodes, and needs k = 1 try.",
     {{LONE_MESSAGES, "messages_per_entry", {"algorithm's", "messages"}, 1},
      {FORMULA, "messages_formula", {"", "formula"}, 0},
      {LONE_WAKES, "wakes", {"ring", "wakes"}, 1},
      {LONE_LEDGER_MESSAGES, "ledger_messages", {"ledger", "messages"}, 1}}},
    {false,
     "Its delay before entry: as a count of messages, and as the round trips that pass.",
     {{LONE_DELAY, "delay", {"", "delay"}, 1},
      {FORMULA + 1, "delay_formula", {"", "formula"}, 0},
      {DELAY_LEAST, "delay_least", {"any node,", "least"}, 0},
      {DELAY_MEAN, "delay_mean", {"", "mean"}, 1},
      {DELAY_MOST, "delay_most", {"", "most"}, 0},
      {LONE_ROUND_TRIPS, "round_trips", {"round", "trips"}, 2},
      {LONE_ROUND_TRIPS_WITH_LEDGER, "round_trips_with_ledger", {"with the", "ledger"}, 2}}},
    {false,
     "Contention for one lock, from a client on each node and N on the first. Links take 1 ms.",
     {{CONTENDED_MESSAGES, "contended_messages_per_entry", {"messages", "per entry"}, 1},
      {CONTENDED_WAKES, "contended_wakes", {"ring", "wakes"}, 2},
      {CONTENDED_LEDGER_MESSAGES, "contended_ledger_messages", {"ledger", "messages"}, 1},
      {CONTENDED_TRIES, "contended_tries", {"tries", "(k)"}, 2},
      {CONTENDED_MS_PER_ENTRY, "contended_ms_per_entry", {"ms per", "entry"}, 1},
      {FAIRNESS, "fairness", {"fairness", "(Jain)"}, 2},
      {LONGEST_WAIT_MS, "longest_wait_ms", {"longest", "wait, ms"}, 0},
      {MOST_PASSED, "most_entries_waited", {"most entries", "waited for"}, 0}}},
    {false,
     "Recovery: ms from the loss of the holder's node until a waiter has the lock.",
     {{MEMBER_CRASH_MS, "member_crash_ms", {"a member", "crashes"}, 0},
      {COORDINATOR_CRASH_MS, "coordinator_crash_ms", {"coordinator", "crashes"}, 0},
      {COORDINATOR_SILENCE_MS, "coordinator_silence_ms", {"coordinator", "falls silent"}, 0}}},
    {true,
     "Elections: messages to replace the coordinator, whichever node first notices its loss.",
     {{ELECTION_BEST, "messages_best", {"best", "case"}, 0},
      {FORMULA, "best_formula", {"", "formula"}, 0},
      {ELECTION_WORST, "messages_worst", {"worst", "case"}, 0},
      {FORMULA + 1, "worst_formula", {"", "formula"}, 0},
      {ELECTION_TOGETHER, "messages_together", {"all notice:", "messages"}, 0},
      {ELECTION_ROUND_TRIPS, "round_trips", {"round", "trips"}, 1},
      {ELECTION_FAILOVER_MS, "failover_ms", {"ms to a", "new view"}, 0}}},
};

static int width_of(const struct column *c)
{
    int width = (int)fmax((double)strlen(c->lines[0]), (double)strlen(c->lines[1]));
    return 2 + (c->source >= FORMULA ? FORMULA_WIDTH : width);
}

static void print_heading(const struct sheet *sheet)
{
    printf("%s\n\n", sheet->title);
    for (int line = 0; line < 2; line++) {
        printf("%1s  %-15s", line ? "N" : "", line ? "algorithm" : "");
        for (const struct column *c = sheet->columns; c->key; c++)
            printf("%*s", width_of(c), c->lines[line]);
        printf("\n");
    }
}

static void print_row(const struct sheet *sheet, const struct rival *r, const struct trial *t)
{
    printf("%d  %-15s", t->nodes, r->name);
    for (const struct column *c = sheet->columns; c->key; c++) {
        if (c->source >= FORMULA)
            printf("%*s", width_of(c), r->formulas[c->source - FORMULA]);
        else if (isnan(t->figures[c->source]))
            printf("%*s", width_of(c), "-");
        else
            printf("%*.*f", width_of(c), c->decimals, t->figures[c->source]);
    }
    printf("\n");
}

void compare_print_tables(const struct family *f)
{
    for (const struct sheet *sheet = SHEETS; sheet < SHEETS + COUNT_OF(SHEETS); sheet++) {
        if (sheet->elections != f->elections || f->size_count == 0)
            continue;
        print_heading(sheet);
        for (size_t size = 0; size < f->size_count; size++)
            for (size_t i = 0; i < f->count; i++)
                print_row(sheet, &f->rivals[i], &f->trials[size][i]);
        if (!sheet->elections)
            printf("\n");
    }
}

static json_t *cell_as_json(const struct column *c, const struct rival *r, const struct trial *t)
{
    if (c->source >= FORMULA)
        return json_string(r->formulas[c->source - FORMULA]);
    double value = t->figures[c->source];
    return isnan(value)            ? json_null()
           : value == floor(value) ? json_integer((json_int_t)value)
                                   : json_real(value);
}

static json_t *row_as_json(const struct rival *r, const struct trial *t, bool elections)
{
    json_t *row = json_pack("{ss si}", "algorithm", r->name, "nodes", t->nodes);
    for (const struct sheet *sheet = SHEETS; sheet < SHEETS + COUNT_OF(SHEETS); sheet++)
        for (const struct column *c = sheet->columns; c->key && sheet->elections == elections; c++)
            json_object_set_new(row, c->key, cell_as_json(c, r, t));
    return row;
}

void compare_print_json(const struct family *f)
{
    json_t *rows = json_array();
    for (size_t size = 0; size < f->size_count; size++)
        for (size_t i = 0; i < f->count; i++)
            json_array_append_new(rows,
                                  row_as_json(&f->rivals[i], &f->trials[size][i], f->elections));
    cli_print_json(rows);
}
