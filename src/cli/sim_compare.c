/* baton sim compare. */
#include "cli/sim_compare.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cli/cli.h"
#include "cli/sim.h"
#include "report/svg.h"

static const char HELP[] =
    "Usage: baton sim compare [OPTIONS]\n\n"
    "Measures the four mutex algorithms and the two elections on real nodes in virtual time:\n"
    "messages, delay, fairness and recovery from a crash, beside the textbook's formulas.\n\n"
    "  --nodes LIST  the sizes of cluster, from 2 to 9: 5, 3,5 or 2-9 (default 3,5,7,9)\n"
    "  --elections   only the elections\n"
    "  --seed N      for the random delays under contention (default 1)\n"
    "  --json        list the mutex algorithms as JSON, or with --elections, the elections\n"
    "  --svg FILE    also draw a chart\n\n"
    "Examples:\n"
    "  baton sim compare --nodes 5\n"
    "  baton sim compare --nodes 2-9 --svg compare.svg\n"
    "  baton sim compare --elections --json\n";

static const struct rival MUTEXES[] = {
    {"central", {"3", "2"}},
    {"ricart-agrawala", {"2(N-1)", "2(N-1)"}},
    {"token-ring", {"1 or more", "0 to N-1"}},
    {"voting", {"2mk+m", "2mk"}},
};

static const struct rival ELECTIONS[] = {
    {"bully", {"N-2", "N(N-1)-2"}},
    {"ring", {"2(N-1)", "2(N-1)^2"}},
};

struct arguments {
    unsigned sizes; /* Bit n: a cluster of n. */
    uint64_t seed;
    const char *svg;
    bool elections, json;
};

static unsigned read_sizes(const char *text)
{
    unsigned sizes = 0;
    char *copy = mem_strdup(text), *rest = copy;
    for (char *last; (last = strsep(&rest, ","));) {
        const char *first = strsep(&last, "-");
        int64_t least = cli_int("--nodes", first, 2, NODES_MAX);
        int64_t most = last ? cli_int("--nodes", last, least, NODES_MAX) : least;
        sizes |= (2U << most) - (1U << least);
    }
    free(copy);
    return sizes;
}

static struct arguments read_arguments(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"nodes", required_argument, NULL, 'n'}, {"elections", no_argument, NULL, 'e'},
        {"seed", required_argument, NULL, 's'},  {"json", no_argument, NULL, 'J'},
        {"svg", required_argument, NULL, 'S'},   {0},
    };
    struct arguments a = {.seed = 1};
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        a.sizes |= option == 'n' ? read_sizes(optarg) : 0;
        a.seed = option == 's' ? (uint64_t)cli_int("--seed", optarg, 0, INT64_MAX) : a.seed;
        a.svg = option == 'S' ? optarg : a.svg;
        a.elections |= option == 'e';
        a.json |= option == 'J';
    }
    if (optind < argc)
        cli_usage_error("it takes only options, such as --nodes 5");
    a.sizes = a.sizes ? a.sizes : read_sizes("3,5,7,9");
    return a;
}

static bool measure(struct family *f, const struct arguments *a, struct error *err)
{
    NODE_SET_EACH (nodes, a->sizes) {
        struct trial *t = f->trials[f->size_count++];
        for (const struct rival *r = f->rivals; r < f->rivals + f->count; r++, t++) {
            *t = (struct trial){.nodes = nodes, .seed = a->seed};
            *(f->elections ? &t->election : &t->mutex) = r->name;
            if (!(f->elections ? compare_election : compare_mutex)(t, err))
                return false;
        }
    }
    return true;
}

int sim_compare_main(int argc, char **argv)
{
    struct arguments a = read_arguments(argc, argv);
    struct family mutexes = {.rivals = MUTEXES, .count = COUNT_OF(MUTEXES)};
    struct family elections = {
        .rivals = ELECTIONS, .count = COUNT_OF(ELECTIONS), .elections = true};
    struct error err;
    if ((!a.elections && !measure(&mutexes, &a, &err)) || !measure(&elections, &a, &err))
        return cli_fail(1, "%s", err.text);

    if (a.json) {
        compare_print_json(a.elections ? &elections : &mutexes);
    } else {
        compare_print_tables(&mutexes);
        compare_print_tables(&elections);
    }
    if (!a.svg)
        return 0;
    struct buffer chart = {0};
    compare_draw(&chart, &mutexes, &elections);
    bool saved = svg_save(&chart, a.svg, &err);
    buffer_free(&chart);
    return saved ? 0 : cli_fail(EXIT_IO, "%s", err.text);
}
