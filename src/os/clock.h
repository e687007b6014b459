/* The machine's clocks and randomness. Protocol code is handed these; it never includes this. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/units.h"

/* The clock of leases: the raw hardware clock, which no time daemon slews, plus the time that the
 * machine has spent suspended. Comparable between processes of one boot. Never goes backwards
 * within a thread. */
struct mono_time os_now(void);
struct mono_time os_now_and_suspended(struct span *suspended);

/* The wall clock, which anyone may have set to anything. */
struct utc_time os_system_clock(void);

/* Names this boot, and so the origin of os_now(). */
enum { BOOT_ID_SIZE = 36 };
bool os_boot_id(char id[static BOOT_ID_SIZE], struct error *err);

/* How long to sleep on one of the kernel's timers so as not to wake after `deadline`. Those timers
 * may be slewed by up to 10%, so a long sleep ends early: check os_now() and sleep again. */
struct span os_sleep_span(struct mono_time now, struct mono_time deadline);

void os_random(void *out, size_t size);
