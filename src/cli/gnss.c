#include "cli/gnss.h"

#include "cli/cli.h"
#include "cli/commands.h"

enum { DAMAGE_SHOWN = 20 };

void gnss_report_damage(long *count, const struct lines *file, long line, const char *what)
{
    if (++*count <= DAMAGE_SHOWN)
        cli_say("%s:%ld: %s", lines_name(file), line, what);
    else if (*count == DAMAGE_SHOWN + 1)
        cli_say("more records are damaged; the rest are only counted");
}

int gnss_main(int argc, char **argv)
{
    static const struct subcommand COMMANDS[] = {
        {"solve", gnss_solve_main, "position and clock offset from RINEX files"},
        {"locate", gnss_locate_main, "the same from ranges to any beacons"},
        {"nmea", gnss_nmea_main, "the valid fixes in a receiver's NMEA log"},
    };
    return cli_dispatch(argc, argv, "baton gnss: position and time from satellites and beacons.",
                        COMMANDS, COUNT_OF(COMMANDS));
}
