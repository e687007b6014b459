/* NMEA 0183, as receivers send it. */
#pragma once

#include "base/bytes.h"
#include "gnss/gps_time.h"

enum nmea_result {
    NMEA_FIX,      /* An RMC sentence, from any talker, with a valid fix. */
    NMEA_NO_FIX,   /* An RMC sentence that says it has none, or only an estimate. */
    NMEA_OTHER,    /* Another sound sentence. */
    NMEA_DAMAGED,  /* A wrong or missing checksum, or an impossible field. */
    NMEA_NOT_NMEA, /* The line holds no sentence at all. */
    NMEA_RESULT_COUNT,
};

/* What the sentence left out is NAN. */
struct nmea_fix {
    struct civil_time utc;
    double latitude_deg, longitude_deg;
    double speed_m_per_s, course_deg;
};

/* Reads the last sentence of `line`, ignoring what is around it: loggers add time stamps, and
 * receivers mix in binary messages. For damage, `why` says what is wrong. */
enum nmea_result nmea_parse(struct bytes line, struct nmea_fix *fix, const char **why);
