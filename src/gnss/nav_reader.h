/* Reads the lines of a RINEX 2, 3 or 4 navigation file. Records of other systems and messages are
 * skipped, however long they are. A damaged record is reported and left out. */
#pragma once

#include "gnss/navigation.h"
#include "gnss/rinex.h"

enum { NAV_MAX_VALUES = 32 };

enum nav_record { NAV_NONE, NAV_SKIPPED, NAV_ORBIT, NAV_IONOSPHERE };

/* Set the first three members, and leave the rest zero. */
struct nav_reader {
    struct navigation *navigation;
    unsigned systems; /* A bit for each that is wanted. */
    struct damage_sink sink;

    struct rinex_kind kind; /* Its version is 0 before the first line. */
    bool in_header;
    struct klobuchar header_ionosphere; /* Held until a record gives it a date. */
    struct gps_time latest_orbit;

    enum nav_record record;
    long record_line;
    int satellite, lines;
    struct gps_time time;
    double values[NAV_MAX_VALUES]; /* Four to a line; the time takes the first place. */
};

/* These fail only if nothing more can be read. */
bool nav_reader_feed(struct nav_reader *r, struct bytes line, long number, struct error *err);
bool nav_reader_finish(struct nav_reader *r, struct error *err);
