#include "gnss/nmea.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define M_PER_S_PER_KNOT (1852.0 / 3600)
#define DIGITS "0123456789"

enum { MAX_SENTENCE = 256 }; /* The standard says 82, and receivers exceed it. */
enum {
    NAME,
    TIME,
    STATUS,
    LATITUDE,
    NORTH_SOUTH,
    LONGITUDE,
    EAST_WEST,
    SPEED,
    COURSE,
    DATE,
    VARIATION,
    VARIATION_SIDE,
    MODE,
    RMC_FIELDS
};

/* `sentence` starts after its $. Returns what the checksum covers, or sets `why`. */
static struct bytes checked_body(struct bytes sentence, const char **why)
{
    const char *star = memchr(sentence.data, '*', sentence.size);
    struct bytes body = {sentence.data, star ? (size_t)(star - sentence.data) : 0};
    if (!star || body.size + 3 > sentence.size || !isxdigit((unsigned char)star[1]) ||
        !isxdigit((unsigned char)star[2])) {
        *why = "the sentence has no checksum";
        return body;
    }
    unsigned char sum = 0;
    for (size_t i = 0; i < body.size; i++)
        sum ^= (unsigned char)body.data[i];
    if (sum != strtol((char[]){star[1], star[2], '\0'}, NULL, 16))
        *why = "the checksum is wrong";
    return body;
}

static bool read_number(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    if (!*text)
        *value = NAN;
    return !*end && strspn(text, DIGITS ".-") == strlen(text);
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + text[1] - '0';
}

/* hhmmss.sss and ddmmyy. */
static bool read_time(const char *time, const char *date, struct civil_time *utc)
{
    double seconds;
    if (strspn(time, DIGITS) != 6 || strspn(date, DIGITS) != 6 || date[6] ||
        !read_number(time + 4, &seconds))
        return false;
    *utc = (struct civil_time){civil_full_year(two_digits(date + 4)),
                               two_digits(date + 2),
                               two_digits(date),
                               two_digits(time),
                               two_digits(time + 2),
                               llround(seconds * 1e9)};
    return civil_is_valid(utc) && (seconds < 60 || (utc->hour == 23 && utc->minute == 59));
}

/* dddmm.mmm, and one of two `sides`, the positive one first. */
static bool read_angle(const char *text, const char *side, const char *sides, double most,
                       double *degrees)
{
    if (!read_number(text, degrees))
        return false;
    if (isnan(*degrees))
        return true;
    double minutes = fmod(*degrees, 100), size = floor(*degrees / 100) + minutes / 60;
    *degrees = side[0] == sides[0] ? size : -size;
    return size >= 0 && size <= most && minutes <= 60 && side[0] && strchr(sides, side[0]);
}

static enum nmea_result read_rmc(struct bytes body, struct nmea_fix *fix, const char **why)
{
    char text[MAX_SENTENCE + 1], *rest = text;
    const char *field[RMC_FIELDS];
    *(char *)mempcpy(text, body.data, body.size < MAX_SENTENCE ? body.size : MAX_SENTENCE) = '\0';
    for (int i = 0; i < RMC_FIELDS; i++)
        field[i] = rest ? strsep(&rest, ",") : "";

    /* Estimated, manual, not valid, simulated: none of these comes from satellites. */
    if (strcmp(field[STATUS], "A") != 0 || strpbrk(field[MODE], "EMNS"))
        return NMEA_NO_FIX;
    if (!read_time(field[TIME], field[DATE], &fix->utc))
        *why = "the date or time is impossible";
    else if (!read_angle(field[LATITUDE], field[NORTH_SOUTH], "NS", 90, &fix->latitude_deg) ||
             !read_angle(field[LONGITUDE], field[EAST_WEST], "EW", 180, &fix->longitude_deg))
        *why = "the position is impossible";
    if (!read_number(field[SPEED], &fix->speed_m_per_s))
        fix->speed_m_per_s = NAN;
    if (!read_number(field[COURSE], &fix->course_deg))
        fix->course_deg = NAN;
    fix->speed_m_per_s *= M_PER_S_PER_KNOT;
    return *why ? NMEA_DAMAGED : NMEA_FIX;
}

static bool starts_like_sentence(struct bytes sentence)
{
    size_t length = 0;
    while (length < sentence.size && (isupper((unsigned char)sentence.data[length]) ||
                                      isdigit((unsigned char)sentence.data[length])))
        length++;
    return length >= 4 && length < sentence.size && sentence.data[length] == ',';
}

enum nmea_result nmea_parse(struct bytes line, struct nmea_fix *fix, const char **why)
{
    *why = NULL;
    const char *dollar =
        line.size > 0 && line.data[0] != '#' ? memrchr(line.data, '$', line.size) : NULL;
    if (!dollar)
        return NMEA_NOT_NMEA;
    struct bytes sentence = bytes_skip(line, (size_t)(dollar + 1 - line.data));
    if (!starts_like_sentence(sentence))
        return NMEA_NOT_NMEA;
    struct bytes body = checked_body(sentence, why);
    if (*why)
        return NMEA_DAMAGED;
    /* P starts a maker's own sentence, such as Garmin's PGRMC. */
    if (body.size < 6 || body.data[0] == 'P' || memcmp(body.data + 2, "RMC,", 4) != 0)
        return NMEA_OTHER;
    return read_rmc(body, fix, why);
}
