#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/gnss.h"
#include "cli/gnss_rows.h"
#include "cli/gnss_summary.h"
#include "gnss/nav_reader.h"
#include "gnss/obs_reader.h"
#include "os/clock.h"

static const char HELP[] =
    "Usage: baton gnss solve [OPTIONS] OBS NAV...\n"
    "\n"
    "Finds a receiver's position and clock offset at each epoch of a RINEX observation file, from\n"
    "the broadcast orbits in the navigation files. Takes RINEX 2, 3 and 4: plain, gzip or "
    "Hatanaka.\n"
    "OBS may be - for standard input. Writes CSV, and a summary to standard error.\n"
    "\n"
    "  --systems G|E|GE   GPS, Galileo or both (default: GE)\n"
    "  --mask DEGREES     leave out satellites lower than this (default: 7)\n"
    "  --json             one JSON object a line\n"
    "  --svg FILE         also plot the position's scatter and the clock's drift\n"
    "\n"
    "clock_ns is the receiver's clock minus GPS time. status is 'ok', or 'unchecked' if there "
    "were\n"
    "too few satellites to detect a fault.\n"
    "\n"
    "Examples:\n"
    "  baton gnss solve site0010.21d.gz brdc0010.21n > fixes.csv\n"
    "  baton gnss solve --systems G --svg day.svg day.crx.gz gps.rnx > /dev/null\n";

static const char *const COLUMNS[] = {"gps_week",   "tow",     "utc",     "x_m",      "y_m",
                                      "z_m",        "lat_deg", "lon_deg", "height_m", "clock_ns",
                                      "satellites", "status",  NULL};

enum { DEFAULT_MASK_DEG = 7, BAR_WIDTH = 40, BAR_EPOCHS = 256, BAR_INTERVAL_MS = 100 };

struct run {
    unsigned systems;
    int mask_deg;
    const char *svg_path;
    struct rows rows;

    struct lines *file; /* The one being read. */
    struct navigation navigation;
    struct solver *solver;
    struct summary *summary;

    long epochs, damaged, results[SOLVE_RESULT_COUNT], exclusions[SATELLITE_COUNT];
    struct gps_time first_tag, last_tag;
    bool incomplete; /* Some of the input may be sound, but could not be used. */
    bool wants_bar, bar_shown;
    struct mono_time next_bar;
};

static void hide_bar(struct run *run)
{
    if (run->bar_shown)
        fputs("\r\033[K", stderr);
    run->bar_shown = false;
}

static void show_bar(struct run *run)
{
    struct mono_time now = os_now();
    if (mono_before(now, run->next_bar))
        return;
    run->next_bar = mono_add(now, span_ms(BAR_INTERVAL_MS));
    run->bar_shown = true;
    double done = fmin(lines_progress(run->file), 1);
    char bar[BAR_WIDTH + 1] = "";
    if (done < 0) {
        fprintf(stderr, "\r%ld epochs", run->epochs);
        return;
    }
    memset(bar, '#', (size_t)(done * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%%  %ld epochs", BAR_WIDTH, bar, 100 * done, run->epochs);
}

static void on_damage(void *context, long line, const char *what)
{
    struct run *run = context;
    hide_bar(run);
    gnss_report_damage(&run->damaged, run->file, line, what);
}

static void write_fix(struct run *run, const struct fix *fix, bool checked)
{
    struct rows *rows = &run->rows;
    struct gps_time to_microsecond = {fix->time.ns + NS_PER_US / 2};
    struct civil_time utc = gps_to_utc(to_microsecond, run->navigation.leap_seconds);
    rows_scaled(rows, fix->time.ns / NS_PER_WEEK, 0);
    rows_scaled(rows, fix->time.ns % NS_PER_WEEK, 9);
    rows_time(rows, &utc, 6);
    rows_number(rows, fix->position_m.x, 3);
    rows_number(rows, fix->position_m.y, 3);
    rows_number(rows, fix->position_m.z, 3);
    rows_number(rows, fix->place.latitude_rad * DEG_PER_RAD, 9);
    rows_number(rows, fix->place.longitude_rad * DEG_PER_RAD, 9);
    rows_number(rows, fix->place.height_m, 3);
    rows_number(rows, fix->clock_ns, 3);
    rows_scaled(rows, fix->satellites, 0);
    rows_word(rows, checked ? "ok" : "unchecked");
}

static void on_epoch(void *context, const struct epoch *epoch)
{
    struct run *run = context;
    if (run->epochs++ == 0)
        run->first_tag = epoch->tag;
    run->last_tag = epoch->tag;
    if (run->wants_bar && run->epochs % BAR_EPOCHS == 0)
        show_bar(run);

    struct fix fix;
    enum solve_result result = solver_solve(run->solver, epoch, &fix);
    run->results[result]++;
    if (result != SOLVE_OK && result != SOLVE_UNCHECKED)
        return;
    for (int i = 0; i < fix.excluded_count; i++)
        run->exclusions[fix.excluded[i]]++;
    write_fix(run, &fix, result == SOLVE_OK);
    summary_add(run->summary, &fix, result == SOLVE_OK);
}

/* Feeds a file to whichever reader is given. Returns the exit status. */
static int feed(struct run *run, struct nav_reader *nav, struct obs_reader *obs)
{
    struct bytes line;
    struct error err;
    enum read_result read;
    while ((read = lines_next(run->file, &line, &err)) == READ_OK && !ferror_unlocked(stdout)) {
        long number = lines_number(run->file);
        if (nav ? nav_reader_feed(nav, line, number, &err)
                : obs_reader_feed(obs, line, number, &err))
            continue;
        hide_bar(run);
        return cli_fail(EXIT_BAD_DATA, "%s:%ld: %s", lines_name(run->file), number, err.text);
    }
    hide_bar(run);
    if (read == READ_FAILED) {
        cli_say("%s", err.text);
        if (lines_number(run->file) <= 1)
            return EXIT_BAD_DATA;
        run->damaged++;
        run->incomplete |= !lines_cut_short(run->file);
    }
    if (nav ? nav_reader_finish(nav, &err) : obs_reader_finish(obs, &err))
        return 0;
    return cli_fail(EXIT_BAD_DATA, "%s: %s", lines_name(run->file), err.text);
}

static int read_file(struct run *run, const char *path, struct nav_reader *nav,
                     struct obs_reader *obs)
{
    struct error err;
    if (!(run->file = lines_open(path, &err)))
        return cli_fail(EXIT_IO, "%s", err.text);
    int status = feed(run, nav, obs);
    lines_close(run->file);
    return status;
}

static struct shown show_span(struct gps_time first, struct gps_time last)
{
    struct civil_time a = gps_to_civil(first), b = gps_to_civil(last);
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%d-%02d-%02d %02d:%02d to %d-%02d-%02d %02d:%02d",
             a.year, a.month, a.day, a.hour, a.minute, b.year, b.month, b.day, b.hour, b.minute);
    return shown;
}

static const char *systems_name(const struct run *run)
{
    return run->systems == ALL_SYSTEMS        ? "GPS or Galileo"
           : run->systems == 1U << SYSTEM_GPS ? "GPS"
                                              : "Galileo";
}

static void explain_missing_orbits(const struct run *run)
{
    struct gps_time first, last;
    navigation_span(&run->navigation, &first, &last);
    cli_say(
        "the observations are from %s, and the navigation data from %s; is it for another day%s?",
        show_span(run->first_tag, run->last_tag).text, show_span(first, last).text,
        last.ns < run->first_tag.ns || first.ns > run->last_tag.ns ? "" : ", or another system");
}

static void say_exclusions(const struct run *run)
{
    struct buffer list = {0};
    for (int i = 0; i < SATELLITE_COUNT; i++)
        if (run->exclusions[i] > 0)
            buffer_printf(&list, "%s%c%02d (%ld)", list.size ? ", " : "",
                          SYSTEM_LETTERS[satellite_system(i)], satellite_prn(i),
                          run->exclusions[i]);
    if (list.size > 0)
        cli_say("excluded as faulty, in so many epochs: %s", list.data);
    buffer_free(&list);
}

static int conclude(const struct run *run, const char *obs_path)
{
    static const char *const WHY[SOLVE_RESULT_COUNT] = {
        [SOLVE_TOO_FEW_SATELLITES] = "too few usable satellites",
        [SOLVE_NO_ORBITS] = "no orbits in the navigation data",
        [SOLVE_INCONSISTENT] = "ranges that contradict each other",
        [SOLVE_POOR_GEOMETRY] = "satellites too weak or too close together",
    };
    if (run->epochs == 0)
        return cli_fail(EXIT_BAD_DATA, "%s holds no whole epoch", text_show_string(obs_path).text);
    cli_say("solved %ld of %ld epochs: %ld ok, %ld unchecked", run->rows.count, run->epochs,
            run->results[SOLVE_OK], run->results[SOLVE_UNCHECKED]);
    for (int i = 0; i < SOLVE_RESULT_COUNT; i++)
        if (WHY[i] && run->results[i] > 0)
            cli_say("not solved: %ld with %s", run->results[i], WHY[i]);
    /* The day before's file still covers the first two hours. */
    bool wrong_day = run->results[SOLVE_NO_ORBITS] > run->rows.count;
    if (wrong_day)
        explain_missing_orbits(run);
    if (run->damaged > 0)
        cli_say("damaged records: %ld", run->damaged);
    if (run->rows.count == 0)
        return EXIT_BAD_DATA;
    say_exclusions(run);
    summary_say(run->summary);
    struct error err;
    if (run->svg_path && !summary_plot(run->summary, basename(obs_path), run->svg_path, &err))
        return cli_fail(EXIT_IO, "%s", err.text);
    return wrong_day || run->incomplete ? EXIT_BAD_DATA : 0;
}

static int solve_files(struct run *run, char **paths)
{
    struct damage_sink sink = {on_damage, run};
    for (char **path = paths + 1; *path; path++) {
        struct nav_reader reader = {
            .navigation = &run->navigation, .systems = run->systems, .sink = sink};
        int status = read_file(run, *path, &reader, NULL);
        if (status != 0)
            return status;
    }
    if (run->navigation.count == 0)
        return cli_fail(EXIT_BAD_DATA, "the navigation data has no %s orbits", systems_name(run));
    navigation_index(&run->navigation);

    struct obs_reader *reader = obs_reader_new(run->systems, sink, on_epoch);
    int status = read_file(run, paths[0], NULL, reader);
    obs_reader_free(reader);
    rows_finish(&run->rows);
    return status != 0 || ferror(stdout) ? status : conclude(run, paths[0]);
}

static unsigned parse_systems(const char *text)
{
    unsigned systems = 0;
    size_t length = strspn(text, "GEge,+");
    for (int i = 0; i < SYSTEM_COUNT; i++)
        if (strchr(text, SYSTEM_LETTERS[i]) || strchr(text, tolower(SYSTEM_LETTERS[i])))
            systems |= 1U << i;
    if (text[length] || systems == 0)
        cli_usage_error("--systems: '%s' is not G (GPS), E (Galileo) or GE",
                        text_show_string(text).text);
    return systems;
}

/* `--svg *` in a hurry would take a recording as the plot's name. */
static void check_plot_path(const char *path)
{
    struct stat info;
    const char *ending = strrchr(path, '.');
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 &&
        !(ending && bytes_is_word(bytes_of(ending), ".svg")))
        cli_usage_error("--svg would overwrite %s; give it a name that ends in .svg",
                        text_show_string(path).text);
}

int gnss_solve_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"systems", required_argument, NULL, 's'},
                                            {"mask", required_argument, NULL, 'm'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"svg", required_argument, NULL, 'p'},
                                            {0}};
    struct run run = {
        .systems = ALL_SYSTEMS, .mask_deg = DEFAULT_MASK_DEG, .rows.columns = COLUMNS};
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        if (option == 's')
            run.systems = parse_systems(optarg);
        else if (option == 'm')
            run.mask_deg = (int)cli_int("--mask", optarg, 0, 60);
        else if (option == 'j')
            run.rows.json = true;
        else
            check_plot_path(run.svg_path = optarg);
    }
    if (argc - optind < 2)
        cli_usage_error("name an observation file, then at least one navigation file");

    /* Rows on the same terminal show the progress themselves, and would tear the bar. */
    run.wants_bar = isatty(STDERR_FILENO) && !isatty(STDOUT_FILENO);
    run.solver = solver_new(&run.navigation, run.mask_deg);
    run.summary = summary_new();
    int status = solve_files(&run, argv + optind);
    summary_free(run.summary);
    solver_free(run.solver);
    navigation_free(&run.navigation);
    return status;
}
