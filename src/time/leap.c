#include "time/leap.h"

#include <time.h>

enum { DAY_S = 86400, JANUARY = 0, JULY = 6 };

struct utc_time leap_midnight(struct utc_time now)
{
    time_t midnight = (now.ns / NS_PER_S / DAY_S + 1) * DAY_S;
    struct tm date;
    bool allowed = gmtime_r(&midnight, &date) && date.tm_mday == 1 &&
                   (date.tm_mon == JANUARY || date.tm_mon == JULY);
    return (struct utc_time){allowed ? midnight * NS_PER_S : 0};
}
