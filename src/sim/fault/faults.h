/* The kinds of fault. To add one, write its function, and list it here and in chaos.c. */
#pragma once

#include "sim/user.h"

/* Harms the victim, or the world around it, and arranges for that to end. */
typedef void fault(struct world *w, struct machine *victim);

fault fault_crash, fault_power_cut, fault_stop, fault_pause;
fault fault_crash_several, fault_blackout, fault_stop_all;
fault fault_slow_disk, fault_failing_disk, fault_token_rush;

fault fault_reset_link, fault_cut_link, fault_cut_one_way, fault_isolate, fault_deafen;
fault fault_partition, fault_lag, fault_cut_client;

/* Counts the fault, by its kind and by `when`, and lets it strike. */
void fault_inflict(struct world *w, fault *strike, struct machine *victim, const char *when);
/* How long a fault lasts: from a blink to many timeouts, but not into the calm. */
struct span fault_length(struct world *w);
