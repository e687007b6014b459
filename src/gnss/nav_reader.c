#include "gnss/nav_reader.h"

enum { VALUES_PER_LINE = 4, VALUE_WIDTH = 19, ORBIT_LINES = 8, IONOSPHERE_LINES = 3 };

/* The places of an orbit record's values. Galileo's SOURCES and E5B_BGD mean other things in GPS.
 */
// clang-format off
enum {
    AF0 = 1, AF1, AF2,
    ISSUE, CRS, DELTA_N, M0,
    CUC, ECCENTRICITY, CUS, SQRT_A,
    TOE, CIC, OMEGA0, CIS,
    I0, CRC, PERIGEE, OMEGA_DOT,
    I_DOT, SOURCES, WEEK, SPARE,
    ACCURACY, HEALTH, TGD, E5B_BGD,
    SENT,
};
// clang-format on

enum { SOURCE_FNAV = 1 << 1, SOURCE_E5A_CLOCK = 1 << 8 };

static void reject(struct nav_reader *r, long line, const char *what)
{
    r->sink.report(r->sink.context, line, what);
    r->record = NAV_SKIPPED;
}

/* Writers disagree on which week they give, so take the one that lands nearest to `near`. */
static struct gps_time in_week_near(double seconds_of_week, struct gps_time near)
{
    double ahead_s = remainder(seconds_of_week - 1e-9 * (double)(near.ns % NS_PER_WEEK), 604800);
    return (struct gps_time){near.ns + llround(ahead_s * 1e3) * NS_PER_MS};
}

static bool is_possible_orbit(const double *v)
{
    return v[SQRT_A] > 4000 && v[SQRT_A] < 7000 && v[ECCENTRICITY] >= 0 && v[ECCENTRICITY] < 0.5 &&
           v[TOE] >= 0 && v[TOE] <= 604800 && fabs(v[AF0]) < 1 && fabs(v[SOURCES]) < 1e6;
}

static void set_galileo_details(struct ephemeris *e, const double *v)
{
    e->fallback = (int)v[SOURCES] & (SOURCE_FNAV | SOURCE_E5A_CLOCK);
    e->e5b_bgd_s = e->fallback ? v[TGD] : v[E5B_BGD];
    e->l1_delay_s = e->e5b_bgd_s;
    e->healthy &= v[ACCURACY] >= 0; /* Negative for "no accuracy prediction available". */
}

static void add_orbit(struct nav_reader *r)
{
    const double *v = r->values;
    struct ephemeris e = {
        .satellite = r->satellite,
        .healthy = v[HEALTH] == 0,
        .toc = r->time,
        .toe = in_week_near(v[TOE], r->time),
        .af0 = v[AF0],
        .af1 = v[AF1],
        .af2 = v[AF2],
        .sqrt_a = v[SQRT_A],
        .e = v[ECCENTRICITY],
        .m0 = v[M0],
        .delta_n = v[DELTA_N],
        .omega0 = v[OMEGA0],
        .omega_dot = v[OMEGA_DOT],
        .i_dot = v[I_DOT],
        .perigee = angle_of(v[PERIGEE]),
        .i0 = angle_of(v[I0]),
        .cuc = v[CUC],
        .cus = v[CUS],
        .crc = v[CRC],
        .crs = v[CRS],
        .cic = v[CIC],
        .cis = v[CIS],
        .accuracy_m = v[ACCURACY],
        .l1_delay_s = v[TGD],
        .tgd_s = v[TGD],
    };
    /* An unknown time of sending is given as 0 or as 0.9999e9. */
    e.sent =
        in_week_near(v[SENT] != 0 && fabs(v[SENT]) < 2 * 604800 ? v[SENT] : v[TOE] - 7200, e.toe);
    if (satellite_system(r->satellite) == SYSTEM_GALILEO)
        set_galileo_details(&e, v);
    navigation_add(r->navigation, &e);
}

static void end_record(struct nav_reader *r)
{
    if ((r->record == NAV_ORBIT && r->lines != ORBIT_LINES) ||
        (r->record == NAV_IONOSPHERE && r->lines != IONOSPHERE_LINES))
        reject(r, r->record_line, "the record has lines missing or added; leaving it out");
    if (r->record == NAV_ORBIT && !is_possible_orbit(r->values))
        reject(r, r->record_line, "the record describes no possible orbit; leaving it out");
    if (r->record == NAV_ORBIT) {
        add_orbit(r);
        if (r->time.ns > r->latest_orbit.ns)
            r->latest_orbit = r->time;
    }
    if (r->record == NAV_IONOSPHERE) {
        struct klobuchar model = {.from = r->time};
        memcpy(model.alpha, r->values + 1, sizeof model.alpha);
        memcpy(model.beta, r->values + 5, sizeof model.beta);
        navigation_add_ionosphere(r->navigation, &model);
    }
    r->record = NAV_NONE;
}

static void end_file(struct nav_reader *r)
{
    end_record(r);
    /* A daily file starts with stale records, and may end with the next day's first. */
    struct klobuchar *model = &r->header_ionosphere;
    model->from.ns = (r->latest_orbit.ns - NS_PER_DAY / 8) / NS_PER_DAY * NS_PER_DAY;
    if (model->alpha[0] != 0 && model->beta[0] != 0)
        navigation_add_ionosphere(r->navigation, model);
    *model = (struct klobuchar){0};
    r->latest_orbit.ns = 0;
}

static void read_coefficients(struct nav_reader *r, struct bytes line, long number, size_t column,
                              double *out)
{
    for (size_t i = 0; i < 4; i++) {
        if (!rinex_number(line, column + 12 * i, 12, &out[i])) {
            reject(r, number, "the ionosphere's coefficients are damaged; leaving them out");
            out[0] = 0;
            return;
        }
    }
}

static bool has_word(struct bytes line, size_t column, const char *word)
{
    return bytes_is_word(rinex_field(line, column, strlen(word)), word);
}

static void read_header_line(struct nav_reader *r, struct bytes line, long number)
{
    bool correction = rinex_has_label(line, "IONOSPHERIC CORR");
    size_t column = correction ? 5 : 2;
    int leap_seconds;
    if (rinex_has_label(line, "ION ALPHA") || (correction && has_word(line, 0, "GPSA")))
        read_coefficients(r, line, number, column, r->header_ionosphere.alpha);
    else if (rinex_has_label(line, "ION BETA") || (correction && has_word(line, 0, "GPSB")))
        read_coefficients(r, line, number, column, r->header_ionosphere.beta);
    else if (rinex_has_label(line, "LEAP SECONDS") && rinex_int(line, 0, 6, &leap_seconds) &&
             leap_seconds > r->navigation->leap_seconds && leap_seconds < 100)
        r->navigation->leap_seconds = leap_seconds;
    r->in_header = !rinex_has_label(line, "END OF HEADER");
    r->record = NAV_NONE;
}

/* RINEX 2 has a file for each system, and numbers without letters. */
static int rinex2_satellite(const struct nav_reader *r, struct bytes line)
{
    char letter = r->kind.type == 'N' ? (r->kind.system == 'E' ? 'E' : 'G') : r->kind.type;
    if (r->kind.type == 'G') /* GLONASS. */
        letter = 'R';
    return rinex_satellite((struct bytes){(char[]){letter, line.data[0], rinex_char(line, 1)}, 3},
                           0);
}

static void begin_record(struct nav_reader *r, struct bytes line, long number)
{
    end_record(r);
    r->record_line = number;
    r->lines = 0;
    r->satellite = r->kind.version == 2 ? rinex2_satellite(r, line)
                                        : rinex_satellite(line, r->kind.version == 4 ? 6 : 0);
    bool wanted = r->satellite >= 0 && r->systems >> satellite_system(r->satellite) & 1;
    r->record = wanted ? NAV_ORBIT : NAV_SKIPPED;
    if (r->kind.version < 4) {
        if (r->satellite == SATELLITE_INVALID)
            reject(r, number, "expected the first line of a record; skipping to the next one");
        return;
    }
    bool legacy = has_word(line, 10, "LNAV");
    if (has_word(line, 2, "ION G") && legacy)
        r->record = NAV_IONOSPHERE;
    else if (!has_word(line, 2, "EPH") ||
             !(legacy || has_word(line, 10, "INAV") || has_word(line, 10, "FNAV")))
        r->record = NAV_SKIPPED;
}

static bool read_values(struct nav_reader *r, struct bytes line)
{
    bool old = r->kind.version == 2;
    size_t margin = old ? 3 : 4;
    int index = r->lines++;
    if (index >= ORBIT_LINES)
        return true;
    if (index == 0 && !rinex_time(line, margin, old ? 2 : 4, old ? 5 : 3, &r->time))
        return false;
    for (size_t i = index == 0; i < VALUES_PER_LINE; i++) {
        size_t place = (size_t)index * VALUES_PER_LINE + i, column = margin + i * VALUE_WIDTH;
        bool needed = r->record == NAV_ORBIT ? place <= I_DOT : place <= 8;
        bool read = rinex_number(line, column, VALUE_WIDTH, &r->values[place]);
        if ((!read && place <= SENT) || (needed && column >= line.size))
            return false;
    }
    return true;
}

static bool starts_record(const struct nav_reader *r, struct bytes line)
{
    if (r->kind.version == 4)
        return line.data[0] == '>';
    return rinex_char(line, r->kind.version == 2 ? 1 : 0) != ' ';
}

static bool begin_file(struct nav_reader *r, struct bytes line, struct error *err)
{
    end_file(r);
    r->in_header = true;
    if (!rinex_has_label(line, "CRINEX VERS")) {
        if (!rinex_read_kind(line, &r->kind, err))
            return false;
        if (r->kind.type != 'O' && r->kind.type != 'M' && r->kind.type != 'C')
            return true;
    }
    return error_set(err, "this is not a navigation file; name the observation file first, and "
                          "navigation files after it");
}

bool nav_reader_feed(struct nav_reader *r, struct bytes line, long number, struct error *err)
{
    if (rinex_is_blank(line))
        return true;
    if (r->kind.version == 0 ||
        (rinex_char(line, 60) == 'R' && rinex_has_label(line, "RINEX VERSION / TYPE")))
        return begin_file(r, line, err);
    if (r->in_header) {
        read_header_line(r, line, number);
        return true;
    }
    if (starts_record(r, line)) {
        begin_record(r, line, number);
        if (r->kind.version == 4)
            return true;
    }
    if (r->record == NAV_NONE)
        reject(r, number, "expected the first line of a record; skipping to the next one");
    if (r->record != NAV_SKIPPED && !read_values(r, line))
        reject(r, number, "a number or date is damaged; leaving its record out");
    return true;
}

bool nav_reader_finish(struct nav_reader *r, struct error *err)
{
    if (r->kind.version == 0)
        return error_set(err, "the file is empty");
    if (r->in_header)
        return error_set(err, "the file ends before 'END OF HEADER'");
    end_file(r);
    return true;
}
