#include <stdio.h>

#include "cli/cli.h"
#include "cli/gnss.h"
#include "cli/gnss_rows.h"
#include "gnss/nmea.h"

static const char HELP[] =
    "Usage: baton gnss nmea [--json] FILE\n"
    "\n"
    "Writes a CSV row for each valid fix in an NMEA 0183 log: an RMC sentence, from any talker,\n"
    "with a right checksum and status A. Dates are as the receiver sent them. FILE may be gzip,\n"
    "or - for standard input.\n"
    "\n"
    "  --json   one JSON object a line\n"
    "\n"
    "Examples:\n"
    "  baton gnss nmea drive.nmea > fixes.csv\n"
    "  timeout 10 cat /dev/ttyACM0 | baton gnss nmea -\n";

static void write_fix(struct rows *rows, const struct nmea_fix *fix)
{
    rows_time(rows, &fix->utc, 3);
    rows_number(rows, fix->latitude_deg, 9);
    rows_number(rows, fix->longitude_deg, 9);
    rows_number(rows, fix->speed_m_per_s, 3);
    rows_number(rows, fix->course_deg, 2);
}

static int summarise(const struct lines *file, const long *counts, long damaged)
{
    if (counts[NMEA_FIX] > 0) {
        cli_say("valid fixes: %ld; without a fix: %ld; damaged: %ld", counts[NMEA_FIX],
                counts[NMEA_NO_FIX], damaged);
        return 0;
    }
    const char *why = counts[NMEA_NO_FIX] ? "the receiver never had one"
                      : counts[NMEA_OTHER]
                          ? "it has no sound RMC sentence, the kind that gives the date"
                      : damaged ? "every sentence is damaged"
                                : "it holds no NMEA sentences";
    return cli_fail(EXIT_BAD_DATA, "%s has no valid fix: %s", lines_name(file), why);
}

static int convert(struct lines *file, struct rows *rows)
{
    long counts[NMEA_RESULT_COUNT] = {0}, damaged = 0;
    struct bytes line;
    struct error err;
    enum read_result read;
    while ((read = lines_next(file, &line, &err)) == READ_OK && !ferror(stdout)) {
        struct nmea_fix fix;
        const char *why;
        enum nmea_result result = nmea_parse(line, &fix, &why);
        counts[result]++;
        if (result == NMEA_FIX)
            write_fix(rows, &fix);
        else if (result == NMEA_DAMAGED)
            gnss_report_damage(&damaged, file, lines_number(file), why);
    }
    rows_finish(rows);
    if (read == READ_FAILED)
        return cli_fail(EXIT_BAD_DATA, "%s", err.text);
    return summarise(file, counts, damaged);
}

int gnss_nmea_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"json", no_argument, NULL, 'j'}, {0}};
    static const char *const COLUMNS[] = {"utc",           "lat_deg",    "lon_deg",
                                          "speed_m_per_s", "course_deg", NULL};
    struct rows rows = {.columns = COLUMNS};
    while (cli_next_option(argc, argv, "", OPTIONS, HELP) != -1)
        rows.json = true;
    if (argc - optind != 1)
        cli_usage_error("name one file, or - for standard input");

    struct error err;
    struct lines *file = lines_open(argv[optind], &err);
    if (!file)
        return cli_fail(EXIT_IO, "%s", err.text);
    int status = convert(file, &rows);
    lines_close(file);
    return status;
}
