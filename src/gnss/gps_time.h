/* GPS time, which has no leap seconds, and the calendar. */
#pragma once

#include "base/units.h"

#define NS_PER_DAY (86400 * NS_PER_S)
#define NS_PER_WEEK (7 * NS_PER_DAY)

/* Since 1980-01-06. Galileo's time scale differs from it only by nanoseconds. */
struct gps_time {
    int64_t ns;
};

struct civil_time {
    int year, month, day, hour, minute;
    int64_t ns; /* Into the minute: 60 s or more only in a leap second. */
};

/* Whether this is a real date and time, from 1980 to 2200. */
bool civil_is_valid(const struct civil_time *c);
/* Both two-digit years of RINEX and of NMEA start at 1980. */
int civil_full_year(int two_digits);
/* A leap second reads as the first second of the next day. */
struct utc_time civil_to_utc(const struct civil_time *c);
struct civil_time civil_from_utc(struct utc_time t);

/* For a calendar reading of a clock that runs on GPS time, and back. */
struct gps_time gps_from_civil(const struct civil_time *c);
struct civil_time gps_to_civil(struct gps_time t);

/* GPS time minus UTC, by the leap seconds up to 2017. */
int gps_leap_seconds(struct gps_time t);
/* `announced` is a file's count of leap seconds, or 0. It counts only if it knows of a leap second
 * after 2017: around an earlier one, a file has a single count for both sides. */
struct civil_time gps_to_utc(struct gps_time t, int announced);

static inline double gps_seconds_since(struct gps_time later, struct gps_time earlier)
{
    return (double)(later.ns - earlier.ns) * 1e-9;
}
