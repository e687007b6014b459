#include "time/filter.h"

#include <math.h>

/* The rate's random walk, in ppb per root second: from an oven-controlled crystal to one beside a
 * fan that cycles. */
static const double WANDER[FILTER_WANDERS] = {0.1, 0.3, 1, 3, 10, 30, 100, 300};

#define MEMORY (1 - 1.0 / 500)
#define LOG_WEIGHT_FLOOR (-20.0) /* So that a filter out of favour can come back soon. */
#define SURPRISE_SIGMAS 6.0

#define EACH_FILTER(w, s)                         \
    for (int(w) = 0; (w) < FILTER_WANDERS; (w)++) \
        for (int(s) = 0; (s) < FILTER_SHAPES; (s)++)

/* What a measurement says about a quantity whose prior is the standard normal. */
struct evidence {
    double mean, variance, log_likelihood;
};

static struct belief predict(struct belief b, double wander, double dt)
{
    double q = wander * wander * dt;
    b.offset += b.rate * dt;
    b.offset_variance += dt * (2 * b.covariance + dt * (b.rate_variance + q / 3));
    b.covariance += dt * (b.rate_variance + q / 2);
    b.rate_variance += q;
    return b;
}

static double normal_density(double x)
{
    return exp(-x * x / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
}

/* The quantity lies within `half` of `centre`, which is not negative. */
static struct evidence truncate_normal(double centre, double half)
{
    double near = centre - half, far = centre + half;
    if (half < 0.05) {
        double total = 1 + half * half / 3;
        return (struct evidence){centre / total, 1 - 1 / total,
                                 -(centre * centre / total + log(2 * M_PI * total)) / 2};
    }
    if (near > SURPRISE_SIGMAS) /* The mass below would underflow. */
        return (struct evidence){near, 0, -near * near / 2 - log(5 * fmax(near * half, 0.5))};
    double mass = (erfc(near * M_SQRT1_2) - erfc(far * M_SQRT1_2)) / 2;
    double at_near = normal_density(near) / mass, at_far = normal_density(far) / mass;
    double mean = at_near - at_far;
    double variance = 1 + near * at_near - far * at_far - mean * mean;
    return (struct evidence){mean, fmax(variance, 0), log(mass / (2 * half))};
}

static double total_sigma(const struct belief *b, struct noise n)
{
    return sqrt(b->offset_variance + n.sigma_ns * n.sigma_ns);
}

/* Returns the log of the measurement's likelihood. */
static double correct(struct belief *b, double measured, struct noise n)
{
    double sigma = total_sigma(b, n), miss = measured - b->offset;
    struct evidence e = truncate_normal(fabs(miss) / sigma, n.half_width_ns / sigma);
    double offset_gain = b->offset_variance / sigma, rate_gain = b->covariance / sigma;
    double shift = copysign(e.mean, miss), learnt = (1 - e.variance) * (1 - 1e-9);
    b->offset += offset_gain * shift;
    b->rate += rate_gain * shift;
    b->offset_variance -= offset_gain * offset_gain * learnt;
    b->covariance -= offset_gain * rate_gain * learnt;
    b->rate_variance -= rate_gain * rate_gain * learnt;
    return e.log_likelihood - log(sigma);
}

static void average(struct filter *f)
{
    double best = -INFINITY, total = 0, weight[FILTER_WANDERS][FILTER_SHAPES];
    EACH_FILTER(w, s)
    {
        best = fmax(best, f->log_weight[w][s]);
    }
    struct belief mean = {0};
    EACH_FILTER(w, s)
    {
        f->log_weight[w][s] = fmax(f->log_weight[w][s] - best, LOG_WEIGHT_FLOOR);
        total += weight[w][s] = exp(f->log_weight[w][s]);
    }
    EACH_FILTER(w, s)
    {
        weight[w][s] /= total;
        mean.offset += weight[w][s] * f->bank[w][s].offset;
        mean.rate += weight[w][s] * f->bank[w][s].rate;
    }
    EACH_FILTER(w, s)
    {
        const struct belief *b = &f->bank[w][s];
        double offset = b->offset - mean.offset, rate = b->rate - mean.rate;
        mean.offset_variance += weight[w][s] * (b->offset_variance + offset * offset);
        mean.covariance += weight[w][s] * (b->covariance + offset * rate);
        mean.rate_variance += weight[w][s] * (b->rate_variance + rate * rate);
    }
    f->mean = mean;
}

static void restart(struct filter *f, struct mono_time at, int64_t offset_ns, struct belief b)
{
    f->at = at;
    f->origin_ns = offset_ns;
    f->mean = b;
    EACH_FILTER(w, s)
    {
        f->bank[w][s] = b;
    }
}

void filter_start(struct filter *f, struct mono_time at, int64_t offset_ns, double sigma_ns,
                  double rate_sigma_ppb)
{
    *f = (struct filter){0};
    restart(f, at, offset_ns,
            (struct belief){.offset_variance = sigma_ns * sigma_ns,
                            .rate_variance = rate_sigma_ppb * rate_sigma_ppb});
}

void filter_jump(struct filter *f, const struct observation *o, double rate_sigma_ppb)
{
    double sigma = 0;
    for (int s = 0; s < FILTER_SHAPES; s++)
        sigma = fmax(sigma, o->noise[s].half_width_ns + o->noise[s].sigma_ns);
    restart(f, o->at, o->offset_ns,
            (struct belief){
                .rate = f->mean.rate,
                .offset_variance = sigma * sigma,
                .rate_variance = f->mean.rate_variance + rate_sigma_ppb * rate_sigma_ppb,
            });
}

static bool is_conceivable(const struct filter *f, const struct observation *o, double dt)
{
    double measured = ns_apart(o->offset_ns, f->origin_ns);
    EACH_FILTER(w, s)
    {
        struct belief b = predict(f->bank[w][s], WANDER[w], dt);
        double beyond = fabs(measured - b.offset) - o->noise[s].half_width_ns;
        if (beyond < SURPRISE_SIGMAS * total_sigma(&b, o->noise[s]))
            return true;
    }
    return false;
}

bool filter_update(struct filter *f, const struct observation *o)
{
    struct mono_time at = mono_max(f->at, o->at);
    double dt = seconds_between(at, f->at);
    if (!is_conceivable(f, o, dt))
        return false;
    double moved = ns_apart(o->offset_ns, f->origin_ns);
    EACH_FILTER(w, s)
    {
        struct belief *b = &f->bank[w][s];
        *b = predict(*b, WANDER[w], dt);
        b->offset -= moved;
        f->log_weight[w][s] = f->log_weight[w][s] * MEMORY + correct(b, 0, o->noise[s]);
    }
    f->at = at;
    f->origin_ns = o->offset_ns;
    average(f);
    return true;
}

double filter_offset_ns(const struct filter *f, struct mono_time at, int64_t origin_ns)
{
    return ns_apart(f->origin_ns, origin_ns) + f->mean.offset +
           f->mean.rate * seconds_between(at, f->at);
}

double filter_offset_sigma_ns(const struct filter *f, struct mono_time at)
{
    return sqrt(predict(f->mean, 0, fmax(seconds_between(at, f->at), 0)).offset_variance);
}
