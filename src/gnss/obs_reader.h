/* Turns the lines of a RINEX 2, 3 or 4 observation file, plain or compact, into epochs. Its memory
 * is constant. After damage it reports the line, and carries on from the next record. */
#pragma once

#include "gnss/rinex.h"

struct obs_reader;

/* `systems` has a bit for each system wanted. `on_epoch` gets the sink's context. */
struct obs_reader *obs_reader_new(unsigned systems, struct damage_sink sink,
                                  void (*on_epoch)(void *context, const struct epoch *epoch));
void obs_reader_free(struct obs_reader *r);

/* These fail only if nothing more can be read. */
bool obs_reader_feed(struct obs_reader *r, struct bytes line, long number, struct error *err);
bool obs_reader_finish(struct obs_reader *r, struct error *err);
