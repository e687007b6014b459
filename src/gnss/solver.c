#include "gnss/solver.h"

#include <stdlib.h>

#include "base/memory.h"
#include "gnss/lsq.h"
#include "gnss/smoother.h"

#define EARTH_RADIUS_M 6371e3
#define LOWEST_HEIGHT_M (-5e3)
#define HIGHEST_HEIGHT_M 3e6
#define CONVERGED_M 20.0    /* The models then hold to a few centimetres. */
#define HORIZON_KNOWN_M 1e5 /* From further off, elevations mean nothing. */
#define LONGEST_RESIDUAL_M 1e11
#define WORST_GEOMETRY_M 150.0 /* Of standard error. */
#define PROTECTION_M 100.0
#define READMISSION_SIGMAS 3.0

enum { MAX_ITERATIONS = 10, LEAST_SATELLITES = 4 };

struct solver {
    const struct navigation *navigation;
    double sin_mask;
    struct smoother *smoother;
    bool has_start;
    struct vec3 start_m; /* The last position. It only saves iterations. */

    bool suspect[SATELLITE_COUNT]; /* Excluded from the last fix. */

    /* Of the present epoch. The first `visible` sightings are above the mask, and have rows. */
    int count, visible;
    struct sighting sightings[SATELLITE_COUNT];
    struct lsq_row rows[SATELLITE_COUNT];
    struct viewpoint from;
    struct lsq_fit fit;
};

struct solver *solver_new(const struct navigation *navigation, double elevation_mask_deg)
{
    struct solver *s = mem_alloc(sizeof *s);
    s->navigation = navigation;
    s->sin_mask = sin(elevation_mask_deg / DEG_PER_RAD);
    s->smoother = smoother_new();
    return s;
}

void solver_free(struct solver *s)
{
    smoother_free(s->smoother);
    free(s);
}

/* Returns how many satellites have no ephemeris. */
static int find_satellites(struct solver *s, const struct epoch *epoch)
{
    int unknown = 0;
    s->count = 0;
    for (const struct observation *o = epoch->observations; o < epoch->observations + epoch->count;
         o++) {
        const struct ephemeris *e = navigation_find(s->navigation, o->satellite, epoch->tag);
        unknown += !e;
        if (!e || !e->healthy)
            continue;
        struct sighting *next = &s->sightings[s->count];
        next->observation = o;
        next->ephemeris = e;
        next->state = orbit_at_sending(e, epoch->tag, o->first.range_m);
        s->count += vec3_length(next->state.position_m) + fabs(next->state.clock_m) +
                        fabs(o->first.range_m) <
                    LONGEST_RESIDUAL_M;
    }
    return unknown;
}

/* The point on the ground below the middle of the satellites. */
static struct vec3 first_guess(const struct solver *s)
{
    struct vec3 sum = {0};
    for (int i = 0; i < s->count; i++)
        sum = vec3_add(sum, s->sightings[i].state.position_m);
    return vec3_scale(sum, EARTH_RADIUS_M / vec3_length(sum));
}

static struct lsq_row row_for(const struct solver *s, const struct sighting *seen)
{
    double stated_m = sighting_stated_error_m(seen);
    double ionosphere_m = seen->ionosphere_error_m * seen->ionosphere.slant;
    double noise = smoother_range_variance(s->smoother) * seen->noisiness;
    return (struct lsq_row){
        .toward = seen->toward,
        .residual_m =
            seen->observation->first.range_m - seen->expected_m - seen->ionosphere.delay_m,
        .weight = 1 / (stated_m * stated_m + ionosphere_m * ionosphere_m + noise),
        .clock = satellite_system(seen->observation->satellite),
    };
}

static void look_around(struct solver *s, bool masked)
{
    s->visible = 0;
    for (int i = 0; i < s->count; i++) {
        sighting_look(&s->sightings[i], &s->from);
        if (masked && s->sightings[i].sin_elevation < s->sin_mask)
            continue;
        if (i != s->visible) {
            struct sighting hidden = s->sightings[s->visible];
            s->sightings[s->visible] = s->sightings[i];
            s->sightings[i] = hidden;
        }
        s->rows[s->visible] = row_for(s, &s->sightings[s->visible]);
        s->visible++;
    }
}

/* Faults last. One that was plain a moment ago may now hide in the geometry, or look like another
 * satellite's, so a suspect stays out until its range agrees with the solution of the others. */
static enum lsq_verdict solve_rows(struct solver *s)
{
    bool any = false;
    for (int i = 0; i < s->visible; i++)
        any |= s->rows[i].excluded = s->suspect[s->sightings[i].observation->satellite];
    if (any) {
        bool judged = lsq_solve_excluding(s->rows, s->visible, 3, 0, &s->fit) == LSQ_CONSISTENT &&
                      s->fit.spare >= s->fit.excluded;
        for (struct lsq_row *row = s->rows; row < s->rows + s->visible; row++)
            row->excluded &= judged && fabs(lsq_leftover_m(row, &s->fit)) * sqrt(row->weight) >
                                           READMISSION_SIGMAS;
    }
    return lsq_solve_excluding(s->rows, s->visible, 3, s->visible, &s->fit);
}

/* Gauss-Newton. Each step judges satellites anew: from far off, sound ones look faulty. */
static enum solve_result converge(struct solver *s, struct gps_time tag, struct vec3 position_m,
                                  double step_m)
{
    for (int i = 0; i < MAX_ITERATIONS; i++) {
        bool masked = step_m < HORIZON_KNOWN_M;
        s->from = viewpoint_at(s->navigation, position_m, tag);
        look_around(s, masked);
        enum lsq_verdict verdict = solve_rows(s);
        if (verdict == LSQ_UNSOLVABLE)
            return s->fit.spare < 0 ? SOLVE_TOO_FEW_SATELLITES : SOLVE_POOR_GEOMETRY;
        step_m = vec3_length(s->fit.shift_m);
        if (step_m < CONVERGED_M && masked) {
            double height_m = s->from.place.height_m;
            bool possible = height_m > LOWEST_HEIGHT_M && height_m < HIGHEST_HEIGHT_M;
            return verdict == LSQ_CONSISTENT && possible ? SOLVE_OK : SOLVE_INCONSISTENT;
        }
        position_m = vec3_add(position_m, s->fit.shift_m);
    }
    return SOLVE_INCONSISTENT;
}

/* Leaves only the sightings and rows that are in use. */
static void drop_excluded(struct solver *s, struct fix *fix)
{
    fix->satellites = fix->excluded_count = 0;
    for (int i = 0; i < s->visible; i++) {
        s->suspect[s->sightings[i].observation->satellite] = s->rows[i].excluded;
        if (s->rows[i].excluded) {
            fix->excluded[fix->excluded_count++] = s->sightings[i].observation->satellite;
            continue;
        }
        s->sightings[fix->satellites] = s->sightings[i];
        s->rows[fix->satellites++] = s->rows[i];
    }
    s->visible = fix->satellites;
}

/* GPS, unless it has a lone satellite: that one has a clock to itself, so nothing checks it. */
static enum gnss_system timekeeper(const struct solver *s)
{
    int gps = 0;
    for (int i = 0; i < s->visible; i++)
        gps += s->rows[i].clock == SYSTEM_GPS;
    return gps > 1 ? SYSTEM_GPS : SYSTEM_GALILEO;
}

enum solve_result solver_solve(struct solver *s, const struct epoch *epoch, struct fix *fix)
{
    int unknown = find_satellites(s, epoch);
    if (s->count < LEAST_SATELLITES)
        return s->count + unknown < LEAST_SATELLITES ? SOLVE_TOO_FEW_SATELLITES : SOLVE_NO_ORBITS;
    enum solve_result result = SOLVE_TOO_FEW_SATELLITES;
    if (s->has_start)
        result = converge(s, epoch->tag, s->start_m, 0);
    if (result != SOLVE_OK && (!s->has_start || s->visible < s->count))
        result = converge(s, epoch->tag, first_guess(s), INFINITY);
    if (result != SOLVE_OK)
        return result;
    if (lsq_position_error_m(&s->fit) > WORST_GEOMETRY_M)
        return SOLVE_POOR_GEOMETRY;

    /* Among enough wrong ranges some will agree by chance, so each exclusion costs a witness. */
    if (s->fit.excluded > s->fit.spare)
        return SOLVE_INCONSISTENT;
    bool checked = s->fit.spare > s->fit.excluded &&
                   lsq_protection_m(s->rows, s->visible, &s->fit) < PROTECTION_M;
    drop_excluded(s, fix);
    struct vec3 shift_m = s->fit.shift_m;
    smoother_update(s->smoother, &s->from, s->sightings, s->visible, &shift_m);
    struct lsq_fit final = lsq_fit_clocks(s->rows, s->visible, shift_m);
    double clock_m = final.clock_m[timekeeper(s)];
    fix->position_m = s->start_m = vec3_add(s->from.position_m, final.shift_m);
    fix->place = place_of(fix->position_m);
    fix->clock_ns = clock_m * (1e9 / LIGHT_M_PER_S);
    fix->time.ns = epoch->tag.ns - llround(fix->clock_ns);
    s->has_start = true;
    return checked ? SOLVE_OK : SOLVE_UNCHECKED;
}
