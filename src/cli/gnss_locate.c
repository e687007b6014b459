#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/gnss.h"
#include "gnss/locate.h"
#include "report/table.h"

static const char HELP[] =
    "Usage: baton gnss locate [OPTIONS] FILE\n"
    "\n"
    "Finds a receiver's position from its ranges to beacons. With one beacon more than it has\n"
    "coordinates, it finds the offset of its clock too. FILE is CSV, with a row for each beacon:\n"
    "\n"
    "  x_m, y_m, z_m   where the beacon is; leave z_m out for 2D\n"
    "  range_m         the measured range, or instead:\n"
    "  arrival_s       when its signal arrived, by the receiver's clock (or _ms, _us, _ns)\n"
    "  sent_s          when it was sent, by the beacons' clock (default: 0)\n"
    "  name, error_m   optional; error_m is the range's standard error\n"
    "\n"
    "  --speed M_PER_S   of the signal (default: that of light)\n"
    "  --no-clock        the ranges are true ones: solve for the position alone\n"
    "  --error METRES    error_m for every beacon; with it, a faulty beacon is excluded\n"
    "  --near X,Y[,Z]    of two answers, take the one nearer to here\n"
    "  --json\n"
    "\n"
    "Exits 1, and gives both, if there are two answers.\n"
    "\n"
    "Examples:\n"
    "  printf 'x_m,y_m,range_m\\n0,0,55\\n60,0,55\\n30,90,55\\n' | baton gnss locate -\n"
    "  baton gnss locate --speed 343 --near 0,0,0 microphones.csv\n";

#define LARGEST_M 1e13

enum { UNIT_COUNT = 4 };
enum { X, Y, Z, NAME, ERROR, RANGE, ARRIVAL, SENT = ARRIVAL + UNIT_COUNT };
static const long double SECONDS_PER_UNIT[UNIT_COUNT] = {1, 1e-3L, 1e-6L, 1e-9L};
static const struct table_column COLUMNS[] = {
    {"x_m|x", false},
    {"y_m|y", false},
    {"z_m|z|height_m|height", true},
    {"name|beacon|id", true},
    {"error_m|sigma_m", true},
    {"range_m|range|pseudorange_m|pseudorange|distance_m|distance", true},
    {"arrival_s|arrival|arrival_time|arrival_time_s|received_s|toa_s|toa|time_s|time|t_s|t", true},
    {"arrival_ms|arrival_time_ms|received_ms|toa_ms|time_ms|t_ms", true},
    {"arrival_us|arrival_time_us|received_us|toa_us|time_us|t_us", true},
    {"arrival_ns|arrival_time_ns|received_ns|toa_ns|time_ns|t_ns", true},
    {"sent_s|sent|sent_time|sent_time_s", true},
    {"sent_ms|sent_time_ms", true},
    {"sent_us|sent_time_us", true},
    {"sent_ns|sent_time_ns", true},
};

struct survey {
    double speed_m_per_s, error_m;
    bool no_clock, json, has_near;
    struct vec3 near_m;

    struct locate_problem problem;
    struct beacon beacons[LOCATE_MAX_BEACONS];
    struct shown names[LOCATE_MAX_BEACONS];
    long double
        ranges_m[LOCATE_MAX_BEACONS]; /* A Unix time, in metres, is too long for a double. */
    long double common_m;             /* What was taken off all of them. */
};

static int count_columns(const struct table *t, size_t first, size_t end)
{
    int count = 0;
    for (size_t column = first; column < end; column++)
        count += table_has(t, column);
    return count;
}

/* From whichever of the columns for one time the file has, or else 0. */
static bool read_seconds(struct table *t, size_t first, long double *seconds, struct error *err)
{
    *seconds = 0;
    for (size_t unit = 0; unit < UNIT_COUNT; unit++) {
        if (!table_has(t, first + unit))
            continue;
        if (!table_precise_number(t, first + unit, seconds, err))
            return false;
        *seconds *= SECONDS_PER_UNIT[unit];
    }
    return true;
}

static bool read_range(const struct survey *s, struct table *t, long double *range_m,
                       struct error *err)
{
    long double arrival_s, sent_s;
    if (table_has(t, RANGE))
        return table_precise_number(t, RANGE, range_m, err);
    if (!read_seconds(t, ARRIVAL, &arrival_s, err) || !read_seconds(t, SENT, &sent_s, err))
        return false;
    *range_m = (arrival_s - sent_s) * s->speed_m_per_s;
    return true;
}

static bool read_beacon(struct survey *s, struct table *t, struct error *err)
{
    int i = s->problem.count++;
    struct beacon *b = &s->beacons[i];
    b->error_m = s->error_m;
    if (!table_number(t, X, &b->position_m.x, err) || !table_number(t, Y, &b->position_m.y, err) ||
        (table_has(t, Z) && !table_number(t, Z, &b->position_m.z, err)) ||
        (table_has(t, ERROR) && !table_number(t, ERROR, &b->error_m, err)) ||
        !read_range(s, t, &s->ranges_m[i], err))
        return false;
    s->names[i] = text_show_string(table_text(t, NAME));
    if (!s->names[i].text[0])
        snprintf(s->names[i].text, sizeof s->names[i].text, "beacon %d", i + 1);

    if (table_has(t, ERROR) && b->error_m <= 0)
        error_set(err, "error_m must be more than 0");
    else if (vec3_length(b->position_m) > LARGEST_M ||
             fabsl(s->ranges_m[i] - s->ranges_m[0]) > LARGEST_M)
        error_set(err, "a position or range is beyond %g m", LARGEST_M);
    else
        return true;
    return table_blame(t, err);
}

static bool read_beacons(struct survey *s, struct table *t, struct error *err)
{
    if (count_columns(t, RANGE, SENT) != 1 || count_columns(t, SENT, COUNT_OF(COLUMNS)) > 1) {
        error_set(err, "the header needs exactly one of range_m, arrival_s, arrival_ms, arrival_us "
                       "and arrival_ns, and at most one column for when signals were sent");
        return table_blame(t, err);
    }
    enum read_result read;
    while ((read = table_next(t, err)) == READ_OK) {
        if (s->problem.count == LOCATE_MAX_BEACONS) {
            error_set(err, "there are more than %d beacons", LOCATE_MAX_BEACONS);
            return table_blame(t, err);
        }
        if (!read_beacon(s, t, err))
            return false;
    }
    struct locate_problem *p = &s->problem;
    p->beacons = s->beacons;
    p->dimensions = table_has(t, Z) ? 3 : 2;
    p->with_clock = !s->no_clock && p->count > p->dimensions;
    s->common_m = p->with_clock ? s->ranges_m[0] : 0;
    for (int i = 0; i < p->count; i++)
        s->beacons[i].range_m = (double)(s->ranges_m[i] - s->common_m);
    return read == READ_END;
}

static long double clock_ns(const struct survey *s, const struct location *at)
{
    return (s->common_m + at->clock_m) / s->speed_m_per_s * 1e9L;
}

/* To the micrometre, and never -0. */
static double tidy(double value)
{
    return round(value * 1e6) / 1e6 + 0.0;
}

static json_t *answer_json(const struct survey *s, const struct locate_result *result, int index)
{
    const struct location *at = &result->answers[index];
    return json_pack(
        "{sf sf so* so? so? so?}", "x_m", tidy(at->position_m.x), "y_m", tidy(at->position_m.y),
        "z_m", s->problem.dimensions == 3 ? json_real(tidy(at->position_m.z)) : NULL, "clock_ns",
        s->problem.with_clock ? json_real(tidy((double)clock_ns(s, at))) : NULL, "residual_m",
        result->spare > 0 ? json_real(tidy(at->rms_m)) : NULL, "error_m",
        json_real(tidy(at->error_m)));
}

static const char *status_of(const struct locate_result *result)
{
    return result->count > 1 ? "ambiguous" : result->spare > 0 ? "ok" : "unchecked";
}

static void print_json(const struct survey *s, const struct locate_result *result)
{
    json_t *report = result->count == 1 ? answer_json(s, result, 0) : json_object();
    json_t *answers = json_array(), *excluded = json_array();
    for (int i = 0; i < result->count; i++)
        json_array_append_new(answers, answer_json(s, result, i));
    for (int i = 0; i < s->problem.count; i++)
        if (s->beacons[i].excluded)
            json_array_append_new(excluded, json_string(s->names[i].text));
    json_object_update_new(report,
                           json_pack("{ss si so so}", "status", status_of(result), "beacons",
                                     s->problem.count, "excluded", excluded, "answers", answers));
    cli_print_json(report);
}

static void print_answer(const struct survey *s, const struct location *at, bool has_spare)
{
    printf("position  x %.4f m, y %.4f m", tidy(at->position_m.x), tidy(at->position_m.y));
    if (s->problem.dimensions == 3)
        printf(", z %.4f m", tidy(at->position_m.z));
    if (!isnan(at->error_m))
        printf(" (standard error %.4f m)", at->error_m);
    putchar('\n');
    if (s->problem.with_clock)
        printf("clock     %+.3Lf ns (receiver minus beacons)\n", clock_ns(s, at));
    if (has_spare)
        printf("residual  %.4f m (RMS)\n", at->rms_m);
}

static void print_text(const struct survey *s, const struct locate_result *result)
{
    for (int i = 0; i < result->count; i++)
        print_answer(s, &result->answers[i], result->spare > 0);
    for (int i = 0; i < s->problem.count; i++)
        if (s->beacons[i].excluded)
            printf("excluded  %s\n", s->names[i].text);
    printf("status    %s\n", status_of(result));
}

static void keep_nearest(struct locate_result *result, struct vec3 near_m)
{
    struct location *best = &result->answers[0];
    for (const struct location *at = best + 1; at < result->answers + result->count; at++)
        if (vec3_length(vec3_sub(at->position_m, near_m)) <
            vec3_length(vec3_sub(best->position_m, near_m)))
            *best = *at;
    result->count = 1;
}

static int solve_and_report(const struct survey *s)
{
    const struct locate_problem *p = &s->problem;
    struct locate_result result = locate(p);
    if (result.status == LOCATE_TOO_FEW)
        return cli_fail(EXIT_BAD_DATA,
                        "too few beacons: there are %d; a position in %dD needs %d, and %d with "
                        "the clock offset",
                        p->count, p->dimensions, p->dimensions, p->dimensions + 1);
    if (result.status == LOCATE_DEGENERATE)
        return cli_fail(EXIT_BAD_DATA,
                        "ambiguous geometry: these beacons do not fix a position in %dD; %s",
                        p->dimensions,
                        p->dimensions == 3 ? "add one off their line or plane, or leave z_m out"
                                           : "add one off their line, or nearer to the receiver");
    if (result.status == LOCATE_INCONSISTENT)
        return cli_fail(
            EXIT_BAD_DATA,
            "no position fits these ranges; check their units and --speed, or add a beacon");
    if (s->has_near)
        keep_nearest(&result, s->near_m);
    (s->json ? print_json : print_text)(s, &result);
    if (result.count == 1)
        return 0;
    fflush(stdout);
    return cli_fail(1, "ambiguous geometry: %s answers fit; add a beacon, or choose with --near%s",
                    result.count == 2 ? "two" : "several",
                    p->with_clock ? " (or --no-clock, if the ranges are true ones)" : "");
}

static double parse_positive(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 1e-9 && value < LARGEST_M))
        cli_usage_error("%s: '%s' is not a positive number", option, text_show_string(text).text);
    return value;
}

static struct vec3 parse_point(const char *text)
{
    double values[3] = {0};
    const char *rest = text;
    for (int count = 1; count <= 3; count++) {
        char *end;
        values[count - 1] = strtod(rest, &end);
        if (end == rest || !isfinite(values[count - 1]) || (*end && *end != ','))
            break;
        if (!*end && count > 1)
            return (struct vec3){values[0], values[1], values[2]};
        rest = end + (*end == ',');
    }
    cli_usage_error("--near: '%s' is not X,Y or X,Y,Z", text_show_string(text).text);
}

static void read_options(struct survey *s, int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"speed", required_argument, NULL, 's'}, {"error", required_argument, NULL, 'e'},
        {"near", required_argument, NULL, 'n'},  {"no-clock", no_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},        {0}};
    s->speed_m_per_s = LIGHT_M_PER_S;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        if (option == 's')
            s->speed_m_per_s = parse_positive("--speed", optarg);
        else if (option == 'e')
            s->error_m = parse_positive("--error", optarg);
        else if (option == 'n')
            s->near_m = parse_point(optarg);
        s->has_near |= option == 'n';
        s->no_clock |= option == 'c';
        s->json |= option == 'j';
    }
    if (argc - optind != 1)
        cli_usage_error("name one file, or - for standard input");
}

int gnss_locate_main(int argc, char **argv)
{
    static struct survey survey;
    read_options(&survey, argc, argv);
    struct error err;
    struct table *t = table_open(argv[optind], COLUMNS, COUNT_OF(COLUMNS), &err);
    bool read = t && read_beacons(&survey, t, &err);
    table_close(t);
    return read ? solve_and_report(&survey) : cli_fail(EXIT_BAD_DATA, "%s", err.text);
}
