/* A GPS receiver as a time source: NMEA from a serial device, or reports from gpsd. */
#pragma once

#include "daemon/time/net.h"
#include "time/service.h"

struct receiver;

/* `gpsd` is NULL for a device. From then on it tells the service of readings and failures. Returns
 * NULL if it fails at once. */
struct receiver *receiver_open(uv_loop_t *loop, const struct time_source *spec,
                               const union socket_address *gpsd, struct time_service *service,
                               size_t index, struct error *err);
/* Takes NULL. */
void receiver_close(struct receiver *r);
