/* Turns what a live receiver or gpsd says, and when it was read, into bounds on UTC.
 *
 * A message names a moment that is already past: the receiver computes first, and the line is slow.
 * And if this process was held up, the message has waited in a buffer for any length of time. So a
 * message counts only if the one before it took about as long, and the faster of the two is used.
 * That also stops a lone wrong date. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"

struct utc_sighting {
    struct mono_time at;
    struct utc_time utc;
};

/* Set the first four members, and leave the rest zero. */
struct refclock {
    struct span offset, error; /* The delay of messages, if known; each is 0 if not. */
    struct utc_time earliest;  /* No true date is before this. */
    bool shares_system_clock;  /* gpsd stamps pulses with this machine's clock. */

    struct utc_sighting last_message, last_pulse;
    struct mono_time pulses_fresh_until;
};

/* Both clocks, read just after the line. */
struct refclock_arrival {
    struct mono_time now;
    struct utc_time system;
};

enum refclock_result {
    REFCLOCK_NOISE,    /* Not the protocol at all. */
    REFCLOCK_NO_TIME,  /* Sound, but no measurement. */
    REFCLOCK_BAD_DATE, /* In the past, and not by whole eras of GPS weeks. */
    REFCLOCK_READING,
};

/* At `at`, UTC was within `error` of `utc`. */
struct refclock_reading {
    struct mono_time at;
    struct utc_time utc;
    struct span error;
};

#define GPSD_WATCH "?WATCH={\"enable\":true,\"json\":true,\"pps\":true}\n"

enum refclock_result refclock_on_nmea(struct refclock *c, struct bytes line,
                                      struct refclock_arrival arrival,
                                      struct refclock_reading *out);
enum refclock_result refclock_on_gpsd(struct refclock *c, struct bytes line,
                                      struct refclock_arrival arrival,
                                      struct refclock_reading *out);
