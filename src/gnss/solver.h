/* A position and a clock offset for each epoch. First the ranges on L1 are solved by themselves,
 * with cautious weights, which finds faulty satellites. Then the smoother refines the position. */
#pragma once

#include "gnss/navigation.h"

enum solve_result {
    SOLVE_OK,
    SOLVE_UNCHECKED, /* Solved, but one faulty satellite could have moved it by 100 m unseen. */
    SOLVE_TOO_FEW_SATELLITES,
    SOLVE_NO_ORBITS, /* There would be enough satellites, if they had ephemerides. */
    SOLVE_INCONSISTENT,
    SOLVE_POOR_GEOMETRY,
    SOLVE_RESULT_COUNT,
};

struct fix {
    struct gps_time time; /* The true one: the epoch's tag, less `clock_ns`. */
    struct vec3 position_m;
    struct place place;
    double clock_ns; /* The receiver's clock minus GPS time, as L1 shows it. */
    int satellites;  /* Those used. */
    int excluded_count, excluded[SATELLITE_COUNT];
};

struct solver;

/* `navigation` must outlive the solver. */
struct solver *solver_new(const struct navigation *navigation, double elevation_mask_deg);
void solver_free(struct solver *s);

/* Fills `fix` if the result is SOLVE_OK or SOLVE_UNCHECKED. Uses no later epoch. */
enum solve_result solver_solve(struct solver *s, const struct epoch *epoch, struct fix *fix);
