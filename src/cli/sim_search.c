/* baton sim search. Seeds run in worker processes, so that one that trips an assertion is reported
 * like any other. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/sim.h"
#include "os/clock.h"
#include "sim/search.h"
#include "sim/tracer.h"

enum { JOBS_MAX = 256, FAILURES_MAX = 100, SEED_LIMIT_S = 120 };

static const char HELP[] =
    "Usage: baton sim search [--seeds N] [OPTIONS]\n"
    "       baton sim search --seed N [OPTIONS]\n\n"
    "Runs clusters of real nodes and their clients in virtual time, under random faults, and\n"
    "checks every promise. Exits 1 if one broke. A seed always gives the same run.\n\n"
    "      --seeds N            how many runs (default 1000)\n"
    "      --from N             the first seed (default 1)\n"
    "      --nodes N            always this many nodes (default: 1 to 9)\n"
    "      --mutex NAME         always this algorithm\n"
    "      --election NAME      always this election\n"
    "      --failures N         stop after so many failing seeds (default 1)\n"
    "      --jobs N             how many processes (default: one for each core)\n"
    "      --json               report as JSON\n\n"
    "      --seed N             replay one run, with its transcript. With it:\n"
    "      --messages           also list the messages between nodes\n" HELP_TRACE "\n"
    "Examples:\n"
    "  baton sim search --seeds 10000\n"
    "  baton sim search --seed 42 --messages | less\n"
    "  baton sim search --seed 42 --since 2s --until 3s --svg seed.svg\n";

struct arguments {
    struct search_options options;
    int64_t first, count, jobs, failures;
    bool replay, messages, json;
    struct trace_options trace;
};

struct failure {
    int64_t seed;
    struct error why;
};

/* In memory that all the processes share. */
struct progress {
    atomic_int_fast64_t taken, done, failure_count;
    struct failure failures[FAILURES_MAX + JOBS_MAX];
    struct worker {
        pid_t pid;
        int64_t seed;
        struct tally tally;
    } workers[JOBS_MAX];
};

static void run_seed(const struct arguments *a, struct progress *p, struct worker *worker,
                     struct world *w)
{
    search_run(w, &a->options);
    if (w->failed)
        p->failures[p->failure_count++] = (struct failure){worker->seed, w->failure};
    if (w->failed && !a->replay && p->failure_count < a->failures) /* The report may be far off. */
        cli_say("seed %" PRId64 ": %s", worker->seed, w->failure.text);
    tally_merge(&worker->tally, &w->tally);
    world_destroy(w);
    p->done++;
}

/* In this process, where a debugger can see it. Returns an exit status. */
static int replay(const struct arguments *a, struct progress *p)
{
    struct spectator s = {.options = a->trace, .mute = !a->messages};
    struct world *w = world_create((uint64_t)a->first);
    setvbuf(stdout, NULL, _IOLBF, 0); /* An assertion must not take the last lines with it. */
    spectator_begin(&s, w, !a->json);
    tracer_add(w, &s.trace.names, spectator_on_event, &s);
    p->workers[0].seed = a->first;
    run_seed(a, p, p->workers, w);
    return spectator_end(&s);
}

static void work(const struct arguments *a, struct progress *p, struct worker *worker)
{
    for (int64_t next; p->failure_count < a->failures && (next = p->taken++) < a->count;) {
        worker->seed = a->first + next;
        /* CPU time, since a search may be suspended or starved for any length of real time. */
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = SEED_LIMIT_S}, NULL);
        run_seed(a, p, worker, world_create((uint64_t)worker->seed));
    }
}

static bool start_worker(const struct arguments *a, struct progress *p, struct worker *worker)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(a, p, worker);
        exit(0);
    }
    worker->pid = pid;
    return pid > 0;
}

static void note_death(struct progress *p, const struct worker *worker, int status)
{
    struct failure *f = &p->failures[p->failure_count++];
    f->seed = worker->seed;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGVTALRM)
        error_set(&f->why, "progress: the run had not ended after %d s of CPU time", SEED_LIMIT_S);
    else if (WIFSIGNALED(status))
        error_set(&f->why, "crash: the run ended on SIG%s", sigabbrev_np(WTERMSIG(status)));
    else
        error_set(&f->why, "crash: the run ended with status %d", WEXITSTATUS(status));
    p->done++;
}

static bool run_workers(const struct arguments *a, struct progress *p)
{
    bool started = true;
    signal(SIGCHLD, SIG_DFL); /* If it is ignored, wait() reports no status. */
    for (int64_t i = 0; i < a->jobs && i < a->count; i++)
        started &= start_worker(a, p, &p->workers[i]);
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        for (struct worker *worker = p->workers; worker < p->workers + a->jobs; worker++) {
            if (worker->pid != pid || status == 0)
                continue;
            note_death(p, worker, status);
            if (p->failure_count < a->failures)
                started &= start_worker(a, p, worker);
        }
    }
    return started;
}

static struct error replay_command(const struct arguments *a, int64_t seed)
{
    const struct search_options *o = &a->options;
    struct buffer text = {0};
    buffer_printf(&text, "baton sim search --seed %" PRId64, seed);
    if (o->nodes)
        buffer_printf(&text, " --nodes %d", o->nodes);
    if (o->mutex)
        buffer_printf(&text, " --mutex %s", o->mutex);
    if (o->election)
        buffer_printf(&text, " --election %s", o->election);
    struct error command;
    error_set(&command, "%s", text.data);
    buffer_free(&text);
    return command;
}

static void print_json(const struct arguments *a, const struct progress *p,
                       const struct tally *total, struct span took)
{
    json_t *failures = json_array(), *counts = json_object();
    for (const struct failure *f = p->failures; f < p->failures + p->failure_count; f++)
        json_array_append_new(failures,
                              json_pack("{sIssss}", "seed", (json_int_t)f->seed, "why", f->why.text,
                                        "replay", replay_command(a, f->seed).text));
    for (const struct tally_row *row = total->rows; row < total->rows + total->count; row++) {
        if (!json_object_get(counts, row->group))
            json_object_set_new(counts, row->group, json_object());
        json_object_set_new(json_object_get(counts, row->group), row->name,
                            json_integer((json_int_t)row->count));
    }
    cli_print_json(json_pack("{sIsIsfsoso}", "first_seed", (json_int_t)a->first, "seeds",
                             (json_int_t)p->done, "seconds", (double)took.ns / NS_PER_S, "failures",
                             failures, "counts", counts));
}

static void print_text(const struct arguments *a, const struct progress *p,
                       const struct tally *total, struct span took)
{
    for (size_t i = 0; i < total->count && !a->replay && p->failure_count == 0; i++) {
        const struct tally_row *row = &total->rows[i];
        if (i == 0 || strcmp(row->group, row[-1].group) != 0)
            printf("%s\n", row->group);
        printf("%12" PRIu64 "  %s\n", row->count, row->name);
    }
    for (const struct failure *f = p->failures; f < p->failures + p->failure_count; f++)
        printf("Seed %" PRId64 " fails. %s\n  Replay it: %s\n", f->seed, f->why.text,
               replay_command(a, f->seed).text);
    printf("%" PRId64 " seed%s in %s: ", (int64_t)p->done, p->done == 1 ? "" : "s",
           text_show_span(took).text);
    if (p->failure_count == 0)
        puts("no promise broke.");
    else
        printf("%" PRId64 " failed.\n", (int64_t)p->failure_count);
}

static int by_seed(const void *a, const void *b)
{
    int64_t left = ((const struct failure *)a)->seed, right = ((const struct failure *)b)->seed;
    return (left > right) - (left < right);
}

static void report(const struct arguments *a, struct progress *p, struct span took)
{
    struct tally total = {0};
    for (int64_t i = 0; i < a->jobs; i++)
        tally_merge(&total, &p->workers[i].tally);
    tally_sort(&total);
    qsort(p->failures, (size_t)p->failure_count, sizeof *p->failures, by_seed);
    (a->json ? print_json : print_text)(a, p, &total, took);
}

static int64_t count_cores(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : JOBS_MAX;
    return count < JOBS_MAX ? count : JOBS_MAX;
}

static struct arguments read_arguments(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"seeds", required_argument, NULL, 'c'},
        {"from", required_argument, NULL, 'f'},
        {"seed", required_argument, NULL, 's'},
        {"messages", no_argument, NULL, 'v'},
        {"nodes", required_argument, NULL, 'n'},
        {"mutex", required_argument, NULL, 'm'},
        {"election", required_argument, NULL, 'e'},
        {"failures", required_argument, NULL, 'F'},
        {"jobs", required_argument, NULL, 'j'},
        {"json", no_argument, NULL, 'J'},
        TRACE_OPTIONS,
        {0},
    };
    struct arguments a = {.first = 1, .jobs = count_cores(), .failures = 1};
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        a.replay |= option == 's';
        a.messages |= option == 'v';
        a.json |= option == 'J';
        a.messages |= option == OPTION_TRACE_KIND || option == OPTION_TRACE_LOCK;
        trace_options_take(&a.trace, option, optarg);
        if (option == 'c')
            a.count = cli_int("--seeds", optarg, 1, INT32_MAX);
        else if (option == 'f' || option == 's')
            a.first = cli_int(option == 'f' ? "--from" : "--seed", optarg, 0, INT64_MAX / 2);
        else if (option == 'n')
            a.options.nodes = (int)cli_int("--nodes", optarg, 1, NODES_MAX);
        else if (option == 'm')
            a.options.mutex = sim_mutex_named(optarg);
        else if (option == 'e')
            a.options.election = sim_election_named(optarg);
        else if (option == 'F')
            a.failures = cli_int("--failures", optarg, 1, FAILURES_MAX);
        else if (option == 'j')
            a.jobs = cli_int("--jobs", optarg, 1, JOBS_MAX);
    }
    if (optind < argc)
        cli_usage_error("unexpected '%s'", text_show_string(argv[optind]).text);
    if (a.replay && a.count)
        cli_usage_error("--seed replays one run; use --from with --seeds");
    if (!a.replay && (a.messages || trace_options_save(&a.trace)))
        cli_usage_error("only a single run has a transcript and a trace; choose one with --seed");
    a.count = a.replay ? 1 : a.count ? a.count : 1000;
    return a;
}

int sim_search_main(int argc, char **argv)
{
    struct arguments a = read_arguments(argc, argv);
    struct progress *p =
        mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    BATON_ASSERT(p != MAP_FAILED);
    struct mono_time began = os_now();
    int status = a.replay ? replay(&a, p) : 0;
    if (!a.replay && !run_workers(&a, p) && p->done < a.count && p->failure_count == 0)
        return cli_fail(EXIT_UNAVAILABLE, "cannot start a worker process; try fewer --jobs");
    report(&a, p, mono_since(os_now(), began));
    return p->failure_count > 0 ? 1 : status;
}
