/* The time from a daemon on this machine, through its time page, with no system call. */
#pragma once

#include "base/error.h"
#include "wire/time_clock.h"

struct page_reader;

/* With no `path`, it takes BATON_TIME_PAGE, or else the page of the daemon on `port`. Returns NULL
 * on failure. */
struct page_reader *page_reader_open(const char *path, uint16_t port, struct error *err);
void page_reader_close(struct page_reader *r);

/* Sets `reading` unless it returns REFERENCE_NONE: the daemon has no time yet, or is stuck in the
 * middle of a write. Any number of threads may share a reader. If the daemon dies the bound keeps
 * growing, and when another takes its place the reader moves to the new page. */
enum time_reference page_reader_now(struct page_reader *r, struct time_reading *reading);
