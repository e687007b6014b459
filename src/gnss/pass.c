#include "gnss/pass.h"

/* The real error of broadcast orbits and clocks, over the stated one: about 0.7 m of GPS's 2 m,
 * and 0.3 m of Galileo's 3.12 m. */
static const double REAL_OVER_STATED[SYSTEM_COUNT] = {0.35, 0.1};
#define BROADCAST_ERROR_S 14400.0

/* The part of the ionosphere's error that differs between satellites. */
#define IONOSPHERE_OWN_SHARE 0.25
#define IONOSPHERE_OWN_S 3600.0

/* Doppler shifts stand in for a phase, over steps too short for the speed to change unseen. */
#define DOPPLER_LONGEST_STEP_S 2.5
#define DOPPLER_ERROR_M_PER_S 0.1

#define LARGEST_EPHEMERIS_JUMP_M 20.0

static bool is_dual(int mix)
{
    return mix < MIX_GPS_L1;
}

/* Two frequencies triple the noise, so they are not worth giving up a carrier for. */
static int choose_mix(const struct observation *o, double elapsed_s)
{
    bool single_smooths = o->first.phase_m != 0 ||
                          (o->first.rate_m_per_s != 0 && elapsed_s <= DOPPLER_LONGEST_STEP_S);
    bool dual_smooths = o->first.phase_m != 0 && o->second.phase_m != 0;
    if (o->second.range_m == 0 || (single_smooths && !dual_smooths))
        return satellite_system(o->satellite) == SYSTEM_GPS ? MIX_GPS_L1 : MIX_GALILEO_E1;
    return o->band == BAND_L2P && o->p1_range_m != 0 ? MIX_P1_P2 : (int)o->band;
}

/* Sets the range, and returns the phase, or 0. */
static double combine(struct pass *p, const struct sighting *s)
{
    const struct observation *o = s->observation;
    p->range_m = (p->mix == MIX_P1_P2 ? o->p1_range_m : o->first.range_m) - s->expected_m;
    p->range_noisiness = s->noisiness;
    p->ionosphere_slant = 0;
    if (!is_dual(p->mix)) {
        p->range_m -= s->ionosphere.delay_m;
        p->ionosphere_slant = s->ionosphere.slant;
        return o->first.phase_m;
    }
    double share = 1 / (band_dispersion(o->band) - 1);
    double second_m = o->second.range_m - s->expected_m - orbit_band_delay_m(s->ephemeris, o->band);
    p->range_m += share * (p->range_m - second_m);
    p->range_noisiness *= (1 + share) * (1 + share) + share * share;
    if (o->first.phase_m == 0 || o->second.phase_m == 0)
        return 0;
    return o->first.phase_m + share * (o->first.phase_m - o->second.phase_m);
}

static void step_carrier(struct pass *p, const struct sighting *s, double phase_m, double elapsed_s)
{
    const struct observation *o = s->observation;
    bool lost_lock = o->first.lost_lock || (is_dual(p->mix) && o->second.lost_lock);
    double rate = is_dual(p->mix) ? 0 : o->first.rate_m_per_s;
    double modelled_m = s->expected_m - (is_dual(p->mix) ? 0 : s->ionosphere.delay_m);
    p->continuous = true;
    p->step_variance = 0;
    if (phase_m != 0 && p->phase_m != 0 && !lost_lock) {
        p->carrier_m += phase_m - p->phase_m - (modelled_m - p->modelled_m);
    } else if (rate != 0 && p->rate_m_per_s != 0 && elapsed_s <= DOPPLER_LONGEST_STEP_S) {
        double error_m = DOPPLER_ERROR_M_PER_S * elapsed_s;
        p->carrier_m += (rate + p->rate_m_per_s) / 2 * elapsed_s - (modelled_m - p->modelled_m);
        p->step_variance = error_m * error_m * s->noisiness;
    } else {
        p->continuous = false;
    }
    p->has_carrier = phase_m != 0 || rate != 0;
    p->phase_m = phase_m;
    p->rate_m_per_s = rate;
    p->modelled_m = modelled_m;
}

/* A new ephemeris moves the expected range by a known step, and both errors the other way. */
static void change_ephemeris(struct pass *p, struct kalman *filter, const struct sighting *s,
                             const struct viewpoint *from)
{
    struct sighting old = *s;
    old.state = orbit_at_sending(p->ephemeris, from->time, s->observation->first.range_m);
    sighting_look(&old, from);
    double jump_m = s->expected_m - old.expected_m;
    if (fabs(jump_m) < LARGEST_EPHEMERIS_JUMP_M) {
        filter->value[p->range_state] -= jump_m;
        filter->value[p->carrier_state] -= jump_m;
    } else {
        pass_end(p, filter);
    }
}

/* The range's error is the broadcast's plus the ionosphere's, and the carrier's is the broadcast's
 * minus the ionosphere's, plus a constant. Each of those parts relaxes towards 0 at its own pace.
 */
static void age(struct pass *p, struct kalman *filter, double broadcast_variance,
                double ionosphere_variance, double elapsed_s)
{
    double broadcast = broadcast_variance * elapsed_s * (1 / BROADCAST_ERROR_S);
    double ionosphere = ionosphere_variance * elapsed_s * (1 / IONOSPHERE_OWN_S);
    double total = broadcast_variance + ionosphere_variance;
    kalman_mix(filter, p->carrier_state, p->range_state, (ionosphere - broadcast) / total);
    kalman_mix(filter, p->range_state, p->range_state, -(broadcast + ionosphere) / total);
    p->step_variance += 2 * (broadcast + ionosphere);
    kalman_blur(filter, p->range_state, p->range_state, 2 * (broadcast + ionosphere));
    kalman_blur(filter, p->range_state, p->carrier_state, 2 * (broadcast - ionosphere));
    kalman_blur(filter, p->carrier_state, p->carrier_state, p->step_variance);
}

void pass_follow(struct pass *p, struct kalman *filter, const struct sighting *s,
                 const struct viewpoint *from, double elapsed_s)
{
    int mix = choose_mix(s->observation, elapsed_s);
    if (p->active && p->mix != mix)
        pass_end(p, filter);
    if (p->active && p->ephemeris != s->ephemeris)
        change_ephemeris(p, filter, s, from);
    p->mix = mix;
    p->ephemeris = s->ephemeris;
    p->sighting = s;
    step_carrier(p, s, combine(p, s), elapsed_s);

    double broadcast_m =
        REAL_OVER_STATED[satellite_system(s->observation->satellite)] * sighting_stated_error_m(s);
    double ionosphere_m = IONOSPHERE_OWN_SHARE * p->ionosphere_slant * s->ionosphere_error_m;
    if (p->active) {
        age(p, filter, broadcast_m * broadcast_m, ionosphere_m * ionosphere_m, elapsed_s);
        return;
    }
    p->active = true;
    p->range_state = kalman_add(filter, 0, broadcast_m * broadcast_m + ionosphere_m * ionosphere_m);
    p->carrier_state = kalman_add(filter, 0, 0);
}

void pass_end(struct pass *p, struct kalman *filter)
{
    kalman_remove(filter, p->range_state);
    kalman_remove(filter, p->carrier_state);
    *p = (struct pass){0};
}
