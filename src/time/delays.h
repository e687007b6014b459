/* The recent round trips to one source: how short they can be, and how much they vary. */
#pragma once

#include <stddef.h>

enum { DELAYS_MAX = 1024 };

/* All zeroes is empty. */
struct delays {
    size_t count, next;
    float ring_ns[DELAYS_MAX];   /* In order of arrival. */
    float sorted_ns[DELAYS_MAX]; /* The same values. */
};

/* Forgets the older round trips if this one shows that the route has changed. */
void delays_add(struct delays *d, double round_trip_ns);

/* 0 gives the shortest, and 0.5 the median. There must be at least one. */
double delays_quantile_ns(const struct delays *d, double fraction);

/* A standard deviation that a few huge delays do not disturb. */
double delays_spread_ns(const struct delays *d);
/* The standard deviation that the shortest round trips suggest, were the delay normal. */
double delays_low_sigma_ns(const struct delays *d);
