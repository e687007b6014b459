#include "gnss/gps_time.h"

#include <time.h>

#include "base/check.h"

#define GPS_EPOCH_UNIX_S INT64_C(315964800)

/* The Unix time of the midnight after each leap second since GPS time began. */
static const int64_t LEAPS[] = {362793600,  394329600,  425865600, 489024000,  567993600,
                                631152000,  662688000,  709948800, 741484800,  773020800,
                                820454400,  867715200,  915148800, 1136073600, 1230768000,
                                1341100800, 1435708800, 1483228800};

bool civil_is_valid(const struct civil_time *c)
{
    static const int DAYS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (c->year < 1980 || c->year > 2200 || c->month < 1 || c->month > 12)
        return false;
    int days = DAYS[c->month - 1] + (c->month == 2 && c->year % 4 == 0 && c->year % 100 != 0) +
               (c->month == 2 && c->year == 2000);
    return c->day >= 1 && c->day <= days && c->hour >= 0 && c->hour < 24 && c->minute >= 0 &&
           c->minute < 60 && c->ns >= 0 && c->ns < 61 * NS_PER_S;
}

int civil_full_year(int two_digits)
{
    return two_digits + (two_digits < 80 ? 2000 : 1900);
}

struct utc_time civil_to_utc(const struct civil_time *c)
{
    struct tm fields = {.tm_year = c->year - 1900,
                        .tm_mon = c->month - 1,
                        .tm_mday = c->day,
                        .tm_hour = c->hour,
                        .tm_min = c->minute};
    return (struct utc_time){timegm(&fields) * NS_PER_S + c->ns};
}

struct civil_time civil_from_utc(struct utc_time t)
{
    time_t seconds = t.ns / NS_PER_S;
    struct tm f;
    gmtime_r(&seconds, &f);
    return (struct civil_time){f.tm_year + 1900, f.tm_mon + 1, f.tm_mday,
                               f.tm_hour,        f.tm_min,     t.ns % (60 * NS_PER_S)};
}

struct gps_time gps_from_civil(const struct civil_time *c)
{
    return (struct gps_time){civil_to_utc(c).ns - GPS_EPOCH_UNIX_S * NS_PER_S};
}

struct civil_time gps_to_civil(struct gps_time t)
{
    return civil_from_utc((struct utc_time){t.ns + GPS_EPOCH_UNIX_S * NS_PER_S});
}

/* A leap second counts from its start. */
int gps_leap_seconds(struct gps_time t)
{
    int count = COUNT_OF(LEAPS);
    while (count > 0 && t.ns / NS_PER_S + GPS_EPOCH_UNIX_S - count + 1 < LEAPS[count - 1])
        count--;
    return count;
}

struct civil_time gps_to_utc(struct gps_time t, int announced)
{
    int count = gps_leap_seconds(t);
    bool leaping = count != gps_leap_seconds((struct gps_time){t.ns - NS_PER_S});
    if (count == COUNT_OF(LEAPS) && announced > count)
        count = announced;
    struct civil_time utc = gps_to_civil((struct gps_time){t.ns - count * NS_PER_S});
    utc.ns += leaping ? NS_PER_S : 0;
    return utc;
}
