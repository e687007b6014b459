#include "gnss/lsq.h"

#include <stddef.h>

/* In standard deviations. A sound row is this far off once in 16,000 times. */
#define FAULT_THRESHOLD 4.0

enum { N = LSQ_UNKNOWNS };

static inline void gradient_of(const struct lsq_row *row, double g[static N])
{
    g[0] = -row->toward.x;
    g[1] = -row->toward.y;
    g[2] = -row->toward.z;
    g[3] = row->clock == 0;
    g[4] = row->clock == 1;
}

/* Inverts the `active` rows and columns of a symmetric matrix in place, by Gauss-Jordan. */
static bool invert(double m[static N][N], const bool active[static N])
{
    double tiny = 1e-12 * (m[0][0] + m[1][1] + m[2][2]);
#pragma GCC unroll 5
    for (int k = 0; k < N; k++) {
        if (!active[k])
            continue;
        if (!(m[k][k] > tiny))
            return false;
        double inverse = 1 / m[k][k];
        m[k][k] = 1;
#pragma GCC unroll 5
        for (int j = 0; j < N; j++)
            m[k][j] *= inverse;
#pragma GCC unroll 5
        for (int i = 0; i < N; i++) {
            double factor = m[i][k];
            if (i == k)
                continue;
            m[i][k] = 0;
#pragma GCC unroll 5
            for (int j = 0; j < N; j++)
                m[i][j] -= factor * m[k][j];
        }
    }
    return true;
}

static inline double dot(const double a[static N], const double b[static N])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4];
}

double lsq_leftover_m(const struct lsq_row *row, const struct lsq_fit *fit)
{
    return row->residual_m + vec3_dot(row->toward, fit->shift_m) -
           (row->clock == LSQ_NO_CLOCK ? 0 : fit->clock_m[row->clock]);
}

static double misfit_of(const struct lsq_row *rows, int count, const struct lsq_fit *fit)
{
    double misfit = 0;
    for (const struct lsq_row *row = rows; row < rows + count; row++)
        if (!row->excluded)
            misfit += row->weight * lsq_leftover_m(row, fit) * lsq_leftover_m(row, fit);
    return misfit;
}

bool lsq_solve(const struct lsq_row *rows, int count, int dimensions, struct lsq_fit *fit)
{
    double normal[N][N] = {{0}}, pull[N] = {0}, g[N];
    int excluded = 0;
    for (const struct lsq_row *row = rows; row < rows + count; row++) {
        excluded += row->excluded;
        if (row->excluded)
            continue;
        gradient_of(row, g);
#pragma GCC unroll 5
        for (int i = 0; i < N; i++) {
            pull[i] += row->weight * g[i] * row->residual_m;
#pragma GCC unroll 5
            for (int j = 0; j <= i; j++)
                normal[i][j] += row->weight * g[i] * g[j];
        }
    }
    for (int i = 0; i < N; i++)
        for (int j = 0; j <= i; j++)
            fit->covariance[i][j] = fit->covariance[j][i] = normal[i][j];

    const bool active[N] = {true, true, dimensions == 3, normal[3][3] > 0, normal[4][4] > 0};
    fit->excluded = excluded;
    fit->spare = count - excluded - dimensions - active[3] - active[4];
    if (fit->spare < 0 || !invert(fit->covariance, active))
        return false;
    fit->shift_m = (struct vec3){dot(fit->covariance[0], pull), dot(fit->covariance[1], pull),
                                 dot(fit->covariance[2], pull)};
    for (int i = 0; i < LSQ_CLOCKS; i++)
        fit->clock_m[i] = dot(fit->covariance[3 + i], pull);
    fit->misfit = misfit_of(rows, count, fit);
    return isfinite(fit->misfit);
}

struct lsq_fit lsq_fit_clocks(const struct lsq_row *rows, int count, struct vec3 shift_m)
{
    double sums[LSQ_CLOCKS] = {0}, weights[LSQ_CLOCKS] = {0};
    struct lsq_fit fit = {.shift_m = shift_m};
    for (const struct lsq_row *row = rows; row < rows + count; row++) {
        if (row->excluded)
            continue;
        sums[row->clock] += row->weight * lsq_leftover_m(row, &fit);
        weights[row->clock] += row->weight;
    }
    for (int i = 0; i < LSQ_CLOCKS; i++)
        fit.clock_m[i] = weights[i] > 0 ? sums[i] / weights[i] : 0;
    fit.misfit = misfit_of(rows, count, &fit);
    return fit;
}

/* The share of an error in this row that shows in its leftover; the rest moves the solution, by
 * `moves` per metre. */
static double visibility(const struct lsq_row *row, const struct lsq_fit *fit, struct vec3 *moves)
{
    double g[N], gain[N];
    gradient_of(row, g);
    for (int i = 0; i < N; i++)
        gain[i] = dot(fit->covariance[i], g) * row->weight;
    *moves = (struct vec3){gain[0], gain[1], gain[2]};
    double share = 1 - dot(gain, g);
    return share > 1e-9 ? share : 1e-9;
}

/* Baarda's test: the row whose leftover is the most standard deviations off, if it is too many. */
static struct lsq_row *find_fault(struct lsq_row *rows, int count, const struct lsq_fit *fit)
{
    double worst = FAULT_THRESHOLD * FAULT_THRESHOLD;
    struct lsq_row *fault = NULL;
    struct vec3 moves;
    /* No row's score exceeds the misfit. */
    for (struct lsq_row *row = rows; row < rows + count && fit->misfit > worst; row++) {
        double leftover = lsq_leftover_m(row, fit);
        double score = row->weight * leftover * leftover / visibility(row, fit, &moves);
        if (!row->excluded && score > worst) {
            worst = score;
            fault = row;
        }
    }
    return fault;
}

enum lsq_verdict lsq_solve_excluding(struct lsq_row *rows, int count, int dimensions, int most,
                                     struct lsq_fit *fit)
{
    while (lsq_solve(rows, count, dimensions, fit)) {
        struct lsq_row *fault = fit->spare > 0 ? find_fault(rows, count, fit) : NULL;
        if (!fault)
            return LSQ_CONSISTENT;
        /* With one row to spare, all look equally guilty. */
        if (fit->spare == 1 || fit->excluded >= most)
            return LSQ_INCONSISTENT;
        fault->excluded = true;
    }
    return LSQ_UNSOLVABLE;
}

double lsq_position_error_m(const struct lsq_fit *fit)
{
    return sqrt(fit->covariance[0][0] + fit->covariance[1][1] + fit->covariance[2][2]);
}

double lsq_protection_m(const struct lsq_row *rows, int count, const struct lsq_fit *fit)
{
    double worst = 0;
    for (const struct lsq_row *row = rows; row < rows + count; row++) {
        struct vec3 moves;
        double share = visibility(row, fit, &moves);
        double square = vec3_dot(moves, moves) / (share * row->weight);
        if (!row->excluded && square > worst)
            worst = square;
    }
    return FAULT_THRESHOLD * sqrt(worst);
}
