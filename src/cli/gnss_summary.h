/* What a run of fixes adds up to, as text and as a plot, in constant memory. Unchecked fixes count
 * only if there are no others: one that is kilometres off would swamp the rest. */
#pragma once

#include "base/error.h"
#include "gnss/solver.h"

struct summary;

struct summary *summary_new(void);
void summary_free(struct summary *s);
void summary_add(struct summary *s, const struct fix *fix, bool checked);

/* Both need at least one fix. */
void summary_say(const struct summary *s);
bool summary_plot(const struct summary *s, const char *title, const char *path, struct error *err);
