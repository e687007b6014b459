/* Carrier smoothing, done on the position and not on each range.
 *
 * A carrier's phase follows changes in range to the centimetre, but has an unknown constant in it.
 * A Kalman filter keeps two errors for each satellite: that of its range (orbit, clock and leftover
 * ionosphere) and that of its carrier. Ranges tie them down at first; then, as the satellites move
 * across the sky, the carriers alone tell them apart from the position.
 *
 * Only those errors are carried from one epoch to the next. The position and the clock are found
 * afresh, so the receiver may move as it likes. Ranges and carriers each get their own clock, so a
 * millisecond jump in either, or in both, needs no repair. */
#pragma once

#include "gnss/sighting.h"

struct smoother;

struct smoother *smoother_new(void);
void smoother_free(struct smoother *m);

/* The variance of a strong signal's range, as learnt from this receiver so far. */
double smoother_range_variance(const struct smoother *m);

/* Takes the sightings of one epoch, from within some metres of the true position, and improves
 * `shift_m`, which is what to add to that viewpoint. If they make no sense, it starts afresh.
 */
void smoother_update(struct smoother *m, const struct viewpoint *from,
                     const struct sighting *sightings, int count, struct vec3 *shift_m);
