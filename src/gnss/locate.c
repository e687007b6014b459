#include "gnss/locate.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/memory.h"
#include "gnss/lsq.h"

/* These three are shares of the beacons' spread. */
#define EXACT 1e-7
#define SAME_PLACE 1e-4
#define FURTHEST 1e5

/* An answer is a rival to the best if it is within this many variances of it. */
#define RIVAL_MARGIN 16.0

enum { MAX_STEPS = 200, DIRECTIONS = 27, MAX_STARTS = 3 * DIRECTIONS + 8 };

struct search {
    const struct locate_problem *problem;
    struct lsq_row *rows; /* One for each beacon, then three to damp a step. */
    struct vec3 centre_m;
    double spread_m, total_weight;
    int used;
};

static double weight_of(const struct beacon *b)
{
    return b->excluded ? 0 : b->error_m > 0 ? 1 / (b->error_m * b->error_m) : 1;
}

/* Sets the rows up for `position_m`, and tells how well it fits with the best clock offset. */
static struct location try_position(struct search *s, struct vec3 position_m)
{
    const struct locate_problem *p = s->problem;
    struct location at = {.position_m = position_m};
    for (int i = 0; i < p->count; i++) {
        struct vec3 line = vec3_sub(p->beacons[i].position_m, position_m);
        double distance_m = vec3_length(line);
        s->rows[i] = (struct lsq_row){vec3_scale(line, distance_m > 0 ? 1 / distance_m : 0),
                                      p->beacons[i].range_m - distance_m, weight_of(&p->beacons[i]),
                                      p->with_clock ? 0 : LSQ_NO_CLOCK, p->beacons[i].excluded};
        if (p->with_clock)
            at.clock_m += s->rows[i].residual_m * s->rows[i].weight / s->total_weight;
    }
    for (struct lsq_row *row = s->rows; row < s->rows + p->count; row++) {
        row->residual_m -= at.clock_m;
        at.misfit += row->weight * row->residual_m * row->residual_m;
        at.rms_m += row->excluded ? 0 : row->residual_m * row->residual_m / s->used;
    }
    at.rms_m = sqrt(at.rms_m);
    return at;
}

/* Levenberg-Marquardt: three more rows say "stay here", more firmly after each step that failed. */
static struct location descend(struct search *s, struct vec3 start_m)
{
    const struct locate_problem *p = s->problem;
    struct location at = try_position(s, start_m);
    double damping = 1e-3;
    for (int step = 0; step < MAX_STEPS; step++) {
        for (int axis = 0; axis < 3; axis++)
            s->rows[p->count + axis] =
                (struct lsq_row){{axis == 0, axis == 1, axis == 2 && p->dimensions == 3},
                                 0,
                                 damping * s->total_weight,
                                 LSQ_NO_CLOCK,
                                 false};
        struct lsq_fit fit;
        if (!lsq_solve(s->rows, p->count + 3, p->dimensions, &fit))
            break;
        struct location next = try_position(s, vec3_add(at.position_m, fit.shift_m));
        damping *= next.misfit < at.misfit ? 0.1 : 10;
        at = next.misfit < at.misfit ? next : try_position(s, at.position_m);
        if (vec3_length(fit.shift_m) < 1e-13 * s->spread_m)
            break;
    }
    return at;
}

/* On three shells around the beacons, a little askew so as not to lie on a plane of symmetry, and
 * then beside the first few beacons, where the misfit has its sharpest folds. */
static struct vec3 start_number(const struct search *s, int number)
{
    static const double RADII[] = {0.4, 2, 20};
    int shell = number / DIRECTIONS, x = number % 3 - 1, y = number / 3 % 3 - 1,
        z = number / 9 % 3 - 1;
    struct vec3 away = {x + 0.11, y + 0.17, s->problem->dimensions == 3 ? z + 0.23 : 0};
    if (shell < (int)COUNT_OF(RADII))
        return vec3_add(s->centre_m, vec3_scale(away, RADII[shell] * s->spread_m));
    struct vec3 beacon = s->problem->beacons[number % s->problem->count].position_m;
    return vec3_add(beacon, vec3_scale(vec3_sub(beacon, s->centre_m), 0.05));
}

static int compare_misfits(const void *a, const void *b)
{
    double left = ((const struct location *)a)->misfit,
           right = ((const struct location *)b)->misfit;
    return (left > right) - (left < right);
}

static int find_minima(struct search *s, struct location *minima)
{
    int count = 0;
    for (int i = 0; i < MAX_STARTS; i++) {
        minima[count] = descend(s, start_number(s, i));
        count +=
            vec3_length(vec3_sub(minima[count].position_m, s->centre_m)) < FURTHEST * s->spread_m;
    }
    qsort(minima, (size_t)count, sizeof *minima, compare_misfits);
    return count;
}

static void measure_beacons(struct search *s)
{
    const struct locate_problem *p = s->problem;
    *s = (struct search){.problem = p, .rows = s->rows};
    for (const struct beacon *b = p->beacons; b < p->beacons + p->count; b++) {
        s->centre_m = vec3_add(s->centre_m, vec3_scale(b->position_m, 1.0 / p->count));
        s->total_weight += weight_of(b);
        s->used += !b->excluded;
    }
    for (const struct beacon *b = p->beacons; b < p->beacons + p->count; b++)
        s->spread_m = fmax(s->spread_m, vec3_length(vec3_sub(b->position_m, s->centre_m)));
}

static bool is_new(const struct search *s, const struct locate_result *result,
                   struct vec3 position_m)
{
    double near_m = SAME_PLACE * (s->spread_m + vec3_length(vec3_sub(position_m, s->centre_m)));
    for (int i = 0; i < result->count; i++)
        if (vec3_length(vec3_sub(result->answers[i].position_m, position_m)) < near_m)
            return false;
    return true;
}

static void keep_rivals(struct search *s, const struct location *minima, int count,
                        struct locate_result *result)
{
    bool errors_known = s->problem->beacons[0].error_m > 0;
    double variance = errors_known ? 1 : result->spare > 0 ? minima[0].misfit / result->spare : NAN;
    double exact = s->total_weight * pow(EXACT * s->spread_m, 2);
    double limit = minima[0].misfit + fmax(RIVAL_MARGIN * variance, exact);
    for (int i = 0; i < count && minima[i].misfit <= limit && result->count < LOCATE_MAX_ANSWERS;
         i++) {
        struct lsq_fit fit;
        if (!is_new(s, result, minima[i].position_m))
            continue;
        struct location answer = try_position(s, minima[i].position_m);
        if (lsq_solve(s->rows, s->problem->count, s->problem->dimensions, &fit)) {
            answer.error_m = lsq_position_error_m(&fit) * sqrt(variance);
            result->answers[result->count++] = answer;
        } else if (i == 0) {
            /* Circles that miss each other come closest where they are parallel. */
            bool missed = result->spare == 0 && answer.misfit > exact;
            result->status = missed ? LOCATE_INCONSISTENT : LOCATE_DEGENERATE;
            return;
        }
    }
    if (result->spare == 0 && minima[0].misfit > exact)
        result->status = LOCATE_INCONSISTENT;
}

/* Returns whether a beacon was excluded, so that the search must be done again. */
static bool search_once(struct search *s, struct locate_result *result)
{
    const struct locate_problem *p = s->problem;
    struct location minima[MAX_STARTS];
    measure_beacons(s);
    *result = (struct locate_result){.spare = s->used - p->dimensions - p->with_clock};
    int count = result->spare >= 0 && s->spread_m > 0 ? find_minima(s, minima) : 0;
    if (count == 0) {
        result->status = result->spare < 0 ? LOCATE_TOO_FEW
                         : s->spread_m > 0 ? LOCATE_INCONSISTENT
                                           : LOCATE_DEGENERATE;
        return false;
    }
    keep_rivals(s, minima, count, result);
    if (result->status != LOCATE_SOLVED || p->beacons[0].error_m == 0)
        return false;

    struct lsq_fit fit;
    int excluded = p->count - s->used;
    try_position(s, minima[0].position_m);
    int most = excluded + (excluded < LOCATE_MAX_EXCLUDED);
    if (lsq_solve_excluding(s->rows, p->count, p->dimensions, most, &fit) != LSQ_CONSISTENT)
        result->status = LOCATE_INCONSISTENT;
    if (fit.excluded == excluded)
        return false;
    for (int i = 0; i < p->count; i++)
        p->beacons[i].excluded = s->rows[i].excluded;
    return true;
}

struct locate_result locate(const struct locate_problem *problem)
{
    struct search s = {.problem = problem,
                       .rows = mem_resize(NULL, (size_t)problem->count + 3, sizeof *s.rows)};
    struct locate_result result;
    while (search_once(&s, &result))
        continue;
    free(s.rows);
    return result;
}
