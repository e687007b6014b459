/* What all RINEX files share: fixed columns, Fortran numbers, labelled header lines and dates.
 * Columns count from 0. Those past the end of a line are blank. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "gnss/observation.h"

/* Told of each record that a reader has to leave out. */
struct damage_sink {
    void (*report)(void *context, long line, const char *what);
    void *context;
};

struct rinex_kind {
    int version; /* The major one. */
    char type;   /* 'O' for observations, 'N' for GPS or mixed navigation data, ... */
    char system; /* 'G', 'E', 'M' for mixed, ... */
};

enum { SATELLITE_OTHER = -1, SATELLITE_INVALID = -2 };

static inline char rinex_char(struct bytes line, size_t column)
{
    return column < line.size ? line.data[column] : ' ';
}

/* Without the blanks around it. */
struct bytes rinex_field(struct bytes line, size_t column, size_t width);
bool rinex_is_blank(struct bytes line);
bool rinex_has_label(struct bytes line, const char *label);

bool rinex_int(struct bytes line, size_t column, size_t width, int *value);
/* Takes D exponents. A blank field is 0, but one that the end of the line cuts through is wrong. */
bool rinex_number(struct bytes line, size_t column, size_t width, double *value);
/* A year of `year_width` digits, four fields of three columns, then the seconds. */
bool rinex_time(struct bytes line, size_t column, size_t year_width, size_t seconds_width,
                struct gps_time *time);

/* The system with this letter, or SATELLITE_OTHER, or SATELLITE_INVALID if there is none. */
int rinex_system(char letter);
/* Reads a name such as "G07". Returns the satellite, SATELLITE_OTHER or SATELLITE_INVALID. */
int rinex_satellite(struct bytes line, size_t column);

/* Reads the first line of a header. */
bool rinex_read_kind(struct bytes line, struct rinex_kind *kind, struct error *err);
