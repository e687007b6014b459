/* The time service on a real machine: its sockets, its files and its clocks. Whoever opens it
 * calls time_service_tick() at the service's deadline. */
#pragma once

#include <uv.h>

#include "time/service.h"

struct time_driver;

struct time_driver_options {
    const struct time_config *config; /* It must outlive the driver. */
    uint16_t port;                    /* Names the time page. 0 for no page. */
    void (*log)(void *context, const char *line);
    void *log_context;
};

/* Reads the files that the config names, and opens nothing else. */
bool time_driver_check(const struct time_config *config, struct error *err);

/* Returns NULL on failure. After that, or after closing, run the loop to free the handles. */
struct time_driver *time_driver_open(uv_loop_t *loop, struct time_driver_options options,
                                     struct error *err);
void time_driver_close(struct time_driver *d);

struct time_service *time_driver_service(const struct time_driver *d);

/* Reads keys and certificates again, and reopens the log. If it fails, the old ones stay. */
bool time_driver_reload(struct time_driver *d, struct error *err);
