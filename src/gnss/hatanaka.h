/* Compact RINEX (Hatanaka, 2008): text as changes to the line before, and each measurement as a
 * difference of up to the fifth order. What follows a lost line cannot be decoded until the file
 * gives it in full again. */
#pragma once

#include "gnss/obs_layout.h"

enum { HATANAKA_MAX_ORDER = 5, HATANAKA_MAX_EPOCH_LINE = 1024 };

struct hatanaka_arc {
    int order, known; /* `known` counts the differences in use; 0 if there is no arc. */
    uint64_t differences[HATANAKA_MAX_ORDER + 1]; /* Unsigned, so that damage wraps around. */
};

struct hatanaka_satellite {
    long last_epoch;
    bool damaged; /* Already reported. */
    struct hatanaka_arc arcs[MAX_TYPES];
    char flags[2 * MAX_TYPES];
};

/* All zeroes is the state at the start of a file. */
struct hatanaka {
    bool gaps_clear_flags; /* Under RINEX 2 they do, and the file does not say so. */
    long epoch;
    size_t line_size;
    char line[HATANAKA_MAX_EPOCH_LINE];
    struct hatanaka_satellite satellites[SATELLITE_COUNT];
};

/* Forgets everything, up to the next epoch line that is given in full. */
void hatanaka_reset(struct hatanaka *h);
/* Returns the whole epoch line, or an empty one if it cannot be known. */
struct bytes hatanaka_epoch_line(struct hatanaka *h, struct bytes line, int rinex_version);
/* Fills the columns of `row`. Returns false on damage that is new. */
bool hatanaka_row(struct hatanaka *h, int satellite, struct bytes line, int columns,
                  struct obs_row *row);
