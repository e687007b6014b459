/* The subcommands of `baton gnss`, and what they share. */
#pragma once

#include "gnss/rinex.h"
#include "os/lines.h"

int gnss_solve_main(int argc, char **argv);
int gnss_locate_main(int argc, char **argv);
int gnss_nmea_main(int argc, char **argv);

/* Names the first few damaged records on standard error, and counts them all. */
void gnss_report_damage(long *count, const struct lines *file, long line, const char *what);
