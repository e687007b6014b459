#include "gnss/navigation.h"

#include <stdlib.h>

#include "base/memory.h"

/* How long before and after its reference time an ephemeris holds. GPS fits four hours around it;
 * Galileo fits the hours after it. */
static const struct {
    double before_s, after_s;
} VALIDITY[SYSTEM_COUNT] = {{7260, 7260}, {1800, 14400}};

void navigation_add(struct navigation *n, const struct ephemeris *e)
{
    n->ephemerides = mem_grow(n->ephemerides, n->count, &n->capacity, sizeof *e);
    n->ephemerides[n->count++] = *e;
}

void navigation_add_ionosphere(struct navigation *n, const struct klobuchar *model)
{
    n->ionospheres =
        mem_grow(n->ionospheres, n->ionosphere_count, &n->ionosphere_capacity, sizeof *model);
    n->ionospheres[n->ionosphere_count++] = *model;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* Of several for one satellite and time, the best comes first. */
static int compare_ephemerides(const void *left, const void *right)
{
    const struct ephemeris *a = left, *b = right;
    int order = compare(a->satellite, b->satellite);
    order = order ? order : compare(a->toe.ns, b->toe.ns);
    order = order ? order : compare(a->fallback, b->fallback);
    return order ? order : compare(b->sent.ns, a->sent.ns);
}

static int compare_ionospheres(const void *a, const void *b)
{
    return compare(((const struct klobuchar *)a)->from.ns, ((const struct klobuchar *)b)->from.ns);
}

void navigation_index(struct navigation *n)
{
    if (n->ionosphere_count > 0)
        qsort(n->ionospheres, n->ionosphere_count, sizeof *n->ionospheres, compare_ionospheres);
    if (n->count > 0)
        qsort(n->ephemerides, n->count, sizeof *n->ephemerides, compare_ephemerides);
    size_t kept = 0, i = 0;
    for (int satellite = 0; satellite < SATELLITE_COUNT; satellite++) {
        n->first[satellite] = kept;
        for (; i < n->count && n->ephemerides[i].satellite == satellite; i++)
            if (kept == n->first[satellite] ||
                n->ephemerides[kept - 1].toe.ns != n->ephemerides[i].toe.ns)
                n->ephemerides[kept++] = n->ephemerides[i];
    }
    n->first[SATELLITE_COUNT] = n->count = kept;
}

void navigation_free(struct navigation *n)
{
    free(n->ephemerides);
    free(n->ionospheres);
    *n = (struct navigation){0};
}

/* The place of the satellite's first ephemeris whose reference time is after `t`. */
static size_t first_after(const struct navigation *n, int satellite, struct gps_time t)
{
    size_t low = n->first[satellite], high = n->first[satellite + 1];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (n->ephemerides[middle].toe.ns <= t.ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct ephemeris *navigation_find(const struct navigation *n, int satellite,
                                        struct gps_time t)
{
    enum gnss_system system = satellite_system(satellite);
    size_t next = first_after(n, satellite, t);
    const struct ephemeris *best = NULL;
    if (next > n->first[satellite] &&
        gps_seconds_since(t, n->ephemerides[next - 1].toe) <= VALIDITY[system].after_s)
        best = &n->ephemerides[next - 1];

    /* The set sent last comes from the newest upload, whose clock has had least time to stray. */
    for (; next < n->first[satellite + 1]; next++) {
        const struct ephemeris *e = &n->ephemerides[next];
        if (gps_seconds_since(e->toe, t) > VALIDITY[system].before_s)
            break;
        if (!best || (system == SYSTEM_GPS && e->sent.ns > best->sent.ns))
            best = e;
    }
    return best;
}

const struct klobuchar *navigation_ionosphere(const struct navigation *n, struct gps_time t)
{
    size_t low = 0, high = n->ionosphere_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(n->ionospheres[middle].from.ns <= t.ns ? &low : &high) = middle;
    }
    return high > 0 ? &n->ionospheres[low] : NULL;
}

void navigation_span(const struct navigation *n, struct gps_time *first, struct gps_time *last)
{
    *first = *last = n->ephemerides[0].toe;
    for (const struct ephemeris *e = n->ephemerides; e < n->ephemerides + n->count; e++) {
        first->ns = e->toe.ns < first->ns ? e->toe.ns : first->ns;
        last->ns = e->toe.ns > last->ns ? e->toe.ns : last->ns;
    }
}
