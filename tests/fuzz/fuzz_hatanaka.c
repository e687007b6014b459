/* Compact RINEX. It differs from the rinex target in its seeds, and in leaving out the solver. */
#include "observations.h"

void fuzz_input(struct bytes input)
{
    read_observations(input);
}
