/* The lines of a scenario that are about time. docs/time.md lists them. */
#pragma once

#include "sim/scenario/play.h"
#include "sim/scenario/words.h"

extern const struct action TIME_ACTIONS[], TIME_EXPECTATIONS[];

/* The operands X signed duration, Y date, U a source's URL, and V server. */
bool time_read_operand(struct words *w, char letter, struct step *step);
