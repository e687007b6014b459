/* An observation file, a form feed, and a navigation file. They go to the readers, and then through
 * `baton gnss solve`, so that the solver meets whatever numbers the readers let by. */
#include "cli/gnss.h"
#include "gnss/nav_reader.h"
#include "observations.h"

static bool feed_navigation(void *reader, struct bytes line, long number)
{
    struct error err;
    return nav_reader_feed(reader, line, number, &err);
}

static void read_navigation(struct bytes text)
{
    struct error err;
    struct navigation navigation = {0};
    struct nav_reader reader = {
        .navigation = &navigation, .systems = ALL_SYSTEMS, .sink = {check_damage, NULL}};
    if (fuzz_lines(text, feed_navigation, &reader))
        nav_reader_finish(&reader, &err);
    navigation_free(&navigation);
}

void fuzz_input(struct bytes input)
{
    const char *feed = memchr(input.data, '\f', input.size);
    struct bytes obs = {input.data, feed ? (size_t)(feed - input.data) : input.size};
    struct bytes nav = bytes_skip(input, obs.size + (feed != NULL));
    read_observations(obs);
    read_navigation(nav);
    fuzz_command(gnss_solve_main, (char *[]){"solve", "--svg", "/dev/null", fuzz_file(0, obs),
                                             fuzz_file(1, nav), NULL});
}
