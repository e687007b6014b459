/* baton time, and baton time wait: the time, and how wrong it may be. */
#include "cli/time.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "cli/commands.h"
#include "client/now.h"
#include "client/page_reader.h"
#include "os/clock.h"

enum { OPTION_PAGE = OPTION_OWN, OPTION_MAX_ERROR, OPTION_TIMEOUT };
enum { EXIT_NO_TIME = 1, POLL_MS = 50, ROUND_TRIPS = 3 };

#define HELP_PLACE                                                                                 \
    "      --page FILE          read this time page (default: BATON_TIME_PAGE; or, if no "         \
    "servers\n"                                                                                    \
    "                           are named anywhere, that of the node on port 7420)\n" HELP_SERVERS \
    "      --json               now_ns, earliest_ns, latest_ns, reference and offset_ns\n"

static const char HELP[] =
    "Usage: baton time [OPTIONS]\n"
    "       baton time COMMAND [OPTIONS]\n"
    "\n"
    "Prints the time, and an interval that holds the true time: UTC if the cluster has time\n"
    "sources, and otherwise the time that its nodes have agreed on. The offset is that time minus\n"
    "this machine's system clock.\n"
    "\n" HELP_PLACE "\n"
    "Commands, each with its own --help:\n"
    "  sources   each source, and why it is used or not\n"
    "  wait      wait until there is a time, or a small enough error\n"
    "  query     measure time servers once, without a daemon\n"
    "  replay    run the estimator over a log of measurements\n"
    "\n"
    "Exit status: 0; 1 the node is not yet synchronised; 64 wrong usage; 69 no node answers.\n"
    "\n"
    "Examples:\n"
    "  baton time\n"
    "  baton time --servers 10.0.0.1 --json\n";

static const char WAIT_HELP[] =
    "Usage: baton time wait [OPTIONS]\n"
    "\n"
    "Waits until the node is running and synchronised, then prints the time.\n"
    "\n"
    "      --max-error DURATION also wait until the error is at most this\n"
    "      --timeout DURATION   give up after this, with exit status 1 (default: "
    "never)\n" HELP_PLACE "\n"
    "Example:\n"
    "  baton time wait --max-error 10ms --timeout 1m && start-the-database\n";

static const struct option WAIT_OPTIONS[] = {
    {"max-error", required_argument, NULL, OPTION_MAX_ERROR},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"page", required_argument, NULL, OPTION_PAGE}, /* From here on, for `baton time` too. */
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

struct request {
    const char *servers, *page;
    struct span max_error, timeout;
    bool json;
};

struct told {
    struct time_reading time;
    enum time_reference reference;
    struct utc_time system; /* At the same moment. */
};

static void load_settings(struct client_settings *settings, const char *servers)
{
    struct error err;
    if (!client_settings_load(settings, servers, &cli_tls_files, &err))
        cli_usage_error("%s", err.text);
}

struct time_answer time_ask_first(const char *servers, const struct bytes *words, size_t count)
{
    struct client_settings settings;
    load_settings(&settings, servers);
    for (size_t i = 0;; i++) {
        struct time_answer a = {.client = remote_open(address_show(&settings.servers[i]).text)};
        client_begin(a.client,
                     &(struct call){.words = words,
                                    .word_count = count,
                                    .deadline = mono_add(os_now(), span_ms(NOW_ANSWER_MS))});
        a.result = client_await(a.client, NO_INTERRUPT, &a.reply);
        if (a.result != CLIENT_UNAVAILABLE || i + 1 == settings.server_count)
            return a;
        client_free(a.client);
    }
}

static int64_t error_ns(const struct told *t)
{
    return time_reading_error(&t->time).ns;
}

/* The first round trip finds a node and connects to it. Then this takes the best of a few. */
static int ask_node(const char *servers, struct told *t, struct error *err)
{
    struct time_answer a = time_ask_first(servers, &(struct bytes){"NOW", 3}, 1);
    bool told = false;
    for (int i = 0; i < ROUND_TRIPS && (a.result == CLIENT_OK || a.result == CLIENT_NO_TIME); i++) {
        struct told next;
        a.result = now_ask(a.client, &next.time, &next.reference);
        next.system = os_system_clock();
        if (a.result == CLIENT_OK && (!told || error_ns(&next) < error_ns(t)))
            *t = next;
        told |= a.result == CLIENT_OK;
    }
    error_set(err, "%s", client_error(a.client));
    client_free(a.client);
    return told                                ? 0
           : a.result == CLIENT_NO_TIME        ? EXIT_NO_TIME
           : a.result == CLIENT_NOT_AUTHORISED ? EXIT_NOT_AUTHORISED
                                               : EXIT_UNAVAILABLE;
}

static int read_page(const char *path, struct told *t, struct error *err)
{
    struct page_reader *page = page_reader_open(path, DEFAULT_PORT, err);
    if (!page)
        return EXIT_UNAVAILABLE;
    /* The first reading is slow. The system clock is read between the next two. */
    struct time_reading before = {0};
    page_reader_now(page, &before);
    page_reader_now(page, &before);
    t->system = os_system_clock();
    t->reference = page_reader_now(page, &t->time);
    page_reader_close(page);
    if (t->reference == REFERENCE_NONE || before.now.ns == 0) {
        error_set(err, NOW_NOT_SYNCHRONISED);
        return EXIT_NO_TIME;
    }
    t->time.earliest = before.earliest;
    t->time.now.ns -= (t->time.now.ns - before.now.ns) / 2;
    return 0;
}

static int get_time(const struct request *r, struct told *t, struct error *err)
{
    const char *page = now_named_page(r->page, r->servers);
    if (page)
        return read_page(page, t, err);
    struct client_settings settings;
    load_settings(&settings, r->servers);
    if (now_has_usual_page(&settings, r->servers) && read_page(NULL, t, err) == 0)
        return 0;
    return ask_node(r->servers, t, err);
}

static void print_date(const char *label, struct utc_time t)
{
    time_t seconds = t.ns / NS_PER_S - (t.ns % NS_PER_S < 0);
    struct tm date;
    char text[64];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &date));
    printf("%-10s %s.%09" PRId64 "Z\n", label, text, t.ns - seconds * NS_PER_S);
}

static void print_time(const struct told *t, bool json)
{
    struct span offset = {t->time.now.ns - t->system.ns};
    if (json) {
        cli_print_json(json_pack(
            "{sI sI sI ss sI}", "now_ns", (json_int_t)t->time.now.ns, "earliest_ns",
            (json_int_t)t->time.earliest.ns, "latest_ns", (json_int_t)t->time.latest.ns,
            "reference", time_reference_name(t->reference), "offset_ns", (json_int_t)offset.ns));
        return;
    }
    print_date("now", t->time.now);
    print_date("earliest", t->time.earliest);
    print_date("latest", t->time.latest);
    printf("error      at most %s\n", text_show_span((struct span){error_ns(t)}).text);
    printf("reference  %s\n",
           t->reference == REFERENCE_UTC ? "UTC" : "the cluster's time (no source of UTC)");
    printf("offset     %s (this machine's clock is %s)\n", text_show_span(offset).text,
           offset.ns > 0 ? "behind" : "ahead");
}

static struct request read_request(int argc, char **argv, const struct option *options,
                                   const char *help)
{
    struct request r = {.max_error = SPAN_FOREVER, .timeout = SPAN_FOREVER};
    for (int option; (option = cli_next_option(argc, argv, "", options, help)) != -1;) {
        r.json |= option == OPTION_JSON;
        r.servers = option == OPTION_SERVERS ? optarg : r.servers;
        r.page = option == OPTION_PAGE ? optarg : r.page;
        if (option == OPTION_MAX_ERROR)
            r.max_error = cli_span("--max-error", optarg);
        if (option == OPTION_TIMEOUT)
            r.timeout = cli_span("--timeout", optarg);
    }
    if (optind < argc)
        cli_usage_error("'%s' is left over", text_show_string(argv[optind]).text);
    if (r.page && r.servers)
        cli_usage_error("give --page or --servers, not both");
    return r;
}

static int wait_main(int argc, char **argv)
{
    struct request r = read_request(argc, argv, WAIT_OPTIONS, WAIT_HELP);
    struct mono_time give_up = mono_add(os_now(), r.timeout);
    for (;;) {
        struct told t;
        struct error err;
        int status = get_time(&r, &t, &err);
        if (status == 0 && error_ns(&t) <= r.max_error.ns) {
            print_time(&t, r.json);
            return 0;
        }
        if (status == EXIT_NOT_AUTHORISED)
            return cli_fail(status, "%s", err.text);
        if (status == 0)
            error_set(&err, "the error is still up to %s",
                      text_show_span((struct span){error_ns(&t)}).text);
        if (!mono_before(os_now(), give_up))
            return cli_fail(status == EXIT_UNAVAILABLE ? status : EXIT_NO_TIME, "timed out: %s",
                            err.text);
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * NS_PER_MS}, NULL);
    }
}

int time_main(int argc, char **argv)
{
    static const struct subcommand COMMANDS[] = {{"sources", time_sources_main, ""},
                                                 {"wait", wait_main, ""},
                                                 {"query", time_query_main, ""},
                                                 {"replay", time_replay_main, ""}};
    if (argc > 1 && strcmp(argv[1], "help") == 0)
        return fputs(HELP, stdout) < 0;
    if (argc > 1 && argv[1][0] != '-')
        return cli_dispatch(argc, argv, "", COMMANDS, COUNT_OF(COMMANDS));
    struct request r = read_request(argc, argv, WAIT_OPTIONS + 2, HELP);
    struct told t;
    struct error err;
    int status = get_time(&r, &t, &err);
    if (status != 0)
        return cli_fail(status, "%s", err.text);
    print_time(&t, r.json);
    return 0;
}
