/* NMEA sentences and gpsd's reports: as a log for `baton gnss nmea`, and as a live time source. */
#include <math.h>
#include <stdlib.h>

#include "cli/gnss.h"
#include "fuzz.h"
#include "gnss/nmea.h"
#include "gnss/refclock.h"

#define TODAY_NS (INT64_C(1767225600) * NS_PER_S) /* 1 January 2026, as in the seeds. */

struct receiver {
    struct refclock nmea, gpsd;
};

static void check_reading(enum refclock_result result, const struct refclock_reading *r)
{
    if (result == REFCLOCK_READING)
        BATON_ASSERT(r->error.ns >= 0 && r->utc.ns + r->error.ns >= TODAY_NS - NS_PER_S);
}

static bool on_line(void *context, struct bytes line, long number)
{
    struct receiver *r = context;
    struct nmea_fix fix;
    const char *why = NULL;
    enum nmea_result result = nmea_parse(line, &fix, &why);
    BATON_ASSERT(result != NMEA_DAMAGED || why);
    BATON_ASSERT(result != NMEA_FIX ||
                 !(fabs(fix.latitude_deg) > 90 || fabs(fix.longitude_deg) > 180));

    struct refclock_arrival arrival = {{number * NS_PER_S}, {TODAY_NS + number * NS_PER_S}};
    struct refclock_reading reading;
    check_reading(refclock_on_nmea(&r->nmea, line, arrival, &reading), &reading);
    check_reading(refclock_on_gpsd(&r->gpsd, line, arrival, &reading), &reading);
    return true;
}

/* Puts the right checksum in place of each "*##", since a mutation would spoil a real one. */
static void fill_in_checksums(char *text, size_t size)
{
    unsigned char sum = 0;
    for (size_t i = 0; i + 2 < size; i++) {
        if (memcmp(text + i, "*##", 3) == 0) {
            text[i + 1] = "0123456789ABCDEF"[sum >> 4];
            text[i + 2] = "0123456789ABCDEF"[sum & 15];
        }
        sum = text[i] == '$' ? 0 : sum ^ text[i];
    }
}

void fuzz_input(struct bytes input)
{
    char *text = fuzz_copy(input);
    fill_in_checksums(text, input.size);
    input.data = text;
    struct refclock clock = {.earliest = {TODAY_NS}, .shares_system_clock = true};
    fuzz_lines(input, on_line, &(struct receiver){clock, clock});
    fuzz_command(gnss_nmea_main, (char *[]){"nmea", fuzz_file(0, input), NULL});
    free(text);
}
