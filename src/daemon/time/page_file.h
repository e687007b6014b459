/* The writer's side of the time page. */
#pragma once

#include "base/error.h"
#include "wire/time_page.h"

struct page_file;

/* `path` is NULL for the usual place, which `port` names. Returns NULL on failure. */
struct page_file *page_file_open(const char *path, uint16_t port, struct error *err);
/* Removes the file. Those who have it mapped go on with a bound that grows. */
void page_file_close(struct page_file *p);
/* Removes what a killed daemon has left in the usual place. */
void page_file_remove(uint16_t port);

void page_file_publish(struct page_file *p, const struct time_target *target);
