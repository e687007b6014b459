/* Lamport's logical clock: if event a can have caused event b, a has the lower time. */
#pragma once

#include <stdint.h>

struct lamport {
    uint64_t time;
};

/* For a local event, or a send. Returns the event's time. */
static inline uint64_t lamport_tick(struct lamport *clock)
{
    return ++clock->time;
}

/* For the receipt of a message that was sent at `sent`. Returns the event's time. */
static inline uint64_t lamport_receive(struct lamport *clock, uint64_t sent)
{
    if (sent > clock->time)
        clock->time = sent;
    return lamport_tick(clock);
}
