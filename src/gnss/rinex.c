#include "gnss/rinex.h"

#include <math.h>

#include "base/text.h"

enum { LABEL_COLUMN = 60, MAX_DIGITS = 19 };

struct bytes rinex_field(struct bytes line, size_t column, size_t width)
{
    size_t end = column + width < line.size ? column + width : line.size;
    while (column < end && line.data[column] == ' ')
        column++;
    while (column < end && line.data[end - 1] == ' ')
        end--;
    return column < end ? (struct bytes){line.data + column, end - column} : (struct bytes){"", 0};
}

bool rinex_is_blank(struct bytes line)
{
    /* DOS programs end a file with a Ctrl-Z. */
    return rinex_field(line, 0, line.size).size == 0 || line.data[0] == '\x1a';
}

bool rinex_has_label(struct bytes line, const char *label)
{
    return bytes_is_word(rinex_field(line, LABEL_COLUMN, strlen(label)), label);
}

bool rinex_int(struct bytes line, size_t column, size_t width, int *value)
{
    int64_t wide = 0;
    bool ok = text_to_int(rinex_field(line, column, width), &wide);
    *value = (int)wide;
    return ok;
}

static double times_power_of_ten(double value, int exponent)
{
    static const double EXACT[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    unsigned size = (unsigned)(exponent < 0 ? -exponent : exponent);
    double power = size < COUNT_OF(EXACT) ? EXACT[size] : pow(10, size);
    return exponent < 0 ? value / power : value * power;
}

static const char *add_digits(const char *c, const char *end, uint64_t *sum)
{
    uint64_t total = *sum;
    for (; c < end && (unsigned)(*c - '0') < 10; c++)
        total = total * 10 + (unsigned)(*c - '0');
    *sum = total;
    return c;
}

static bool read_exponent(const char *c, const char *end, int *exponent)
{
    uint64_t size = 0;
    if (end - c < 3 || end - c > 5 || ((*c | 0x20) != 'd' && (*c | 0x20) != 'e'))
        return false;
    if (add_digits(c + 1 + (c[1] == '-' || c[1] == '+'), end, &size) != end || size > 99)
        return false;
    *exponent += c[1] == '-' ? -(int)size : (int)size;
    return true;
}

/* strtod() knows no D exponents, and would take longer than all the rest of the solution. */
bool rinex_number(struct bytes line, size_t column, size_t width, double *value)
{
    BATON_ASSERT(width <= MAX_DIGITS);
    struct bytes field = rinex_field(line, column, width);
    *value = 0;
    if (field.size == 0)
        return true;
    const char *end = field.data + field.size;
    const char *start = field.data + (field.data[0] == '-' || field.data[0] == '+');
    uint64_t digits = 0;
    int exponent = 0;
    const char *point = add_digits(start, end, &digits), *c = point;
    if (c < end && *c == '.') {
        c = add_digits(c + 1, end, &digits);
        exponent = (int)(point + 1 - c);
    }
    if ((point == start && exponent == 0) || (c < end && !read_exponent(c, end, &exponent)))
        return false;
    *value = times_power_of_ten(field.data[0] == '-' ? -(double)digits : (double)digits, exponent);
    return column + width <= line.size;
}

bool rinex_time(struct bytes line, size_t column, size_t year_width, size_t seconds_width,
                struct gps_time *time)
{
    struct civil_time c;
    int *fields[] = {&c.month, &c.day, &c.hour, &c.minute};
    double seconds;
    if (!rinex_int(line, column, year_width, &c.year))
        return false;
    column += year_width;
    for (size_t i = 0; i < COUNT_OF(fields); i++, column += 3)
        if (rinex_char(line, column) != ' ' || !rinex_int(line, column, 3, fields[i]))
            return false;
    if (!rinex_number(line, column, seconds_width, &seconds) || fabs(seconds) > 61)
        return false;
    c.ns = llround(seconds * 1e9);
    if (year_width == 2)
        c.year = civil_full_year(c.year);
    if (!civil_is_valid(&c))
        return false;
    *time = gps_from_civil(&c);
    return true;
}

int rinex_system(char letter)
{
    /* RINEX 2 may leave GPS's letter out. */
    if (letter == 'G' || letter == ' ')
        return SYSTEM_GPS;
    if (letter == 'E')
        return SYSTEM_GALILEO;
    return letter >= 'A' && letter <= 'Z' ? SATELLITE_OTHER : SATELLITE_INVALID;
}

int rinex_satellite(struct bytes line, size_t column)
{
    int system = rinex_system(rinex_char(line, column)), prn;
    if (system == SATELLITE_INVALID || !rinex_int(line, column + 1, 2, &prn) || prn < 0)
        return SATELLITE_INVALID;
    if (system == SATELLITE_OTHER || prn == 0 || prn > MAX_PRN)
        return SATELLITE_OTHER;
    return satellite_of((enum gnss_system)system, prn);
}

bool rinex_read_kind(struct bytes line, struct rinex_kind *kind, struct error *err)
{
    double version;
    if (!rinex_has_label(line, "RINEX VERSION / TYPE") || !rinex_number(line, 0, 9, &version))
        return error_set(err, "not a RINEX file: it does not start with 'RINEX VERSION / TYPE'");
    if (version < 2 || version >= 5)
        return error_set(err, "this is RINEX %g; only versions 2, 3 and 4 can be read", version);
    *kind = (struct rinex_kind){(int)version, rinex_char(line, 20), rinex_char(line, 40)};
    return true;
}
