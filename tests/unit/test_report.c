#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "report/chart.h"
#include "report/svg.h"
#include "report/table.h"

enum { NAME, X, COUNT };
static const struct table_column COLUMNS[] = {{"name", false}, {"x_m|x", false}, {"count", true}};

struct scratch {
    int fd;
    char path[32];
};

static struct scratch scratch_file(const char *text)
{
    struct scratch file = {.fd = memfd_create("test", 0)};
    assert_int_equal(write(file.fd, text, strlen(text)), strlen(text));
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

/* The rows as "name=x ", followed by any error without its file name. */
static void expect_rows(const char *csv, const char *expected)
{
    struct scratch file = scratch_file(csv);
    struct buffer seen = {0};
    struct error err;
    struct table *t = table_open(file.path, COLUMNS, COUNT_OF(COLUMNS), &err);
    enum read_result result = READ_FAILED;
    double x;
    while (t && (result = table_next(t, &err)) == READ_OK && table_number(t, X, &x, &err))
        buffer_printf(&seen, "%s=%g ", table_text(t, NAME), x);
    buffer_printf(&seen, "%s", result == READ_END ? "" : err.text + strlen(file.path));
    assert_string_equal(seen.data, expected);
    table_close(t);
    buffer_free(&seen);
    close(file.fd);
}

TEST(tables_read_the_same_however_they_were_saved)
{
    const char *files[] = {
        "name,x_m\na,1.5\nb,-2\n",
        "\xef\xbb\xbfName,X (m)\r\na,1.5\r\nb,-2",
        "name,x\ra,1.5\rb,-2\rTotal,-0.5\r",
        "My \"survey\n;;\nX;note;NAME\n1,5;\"two\nlines\";a\n;;\n\n-2;;b\n",
        "name\tx\t\n\"a\"\t 1.5 \t\n# checked\nname\tx\nb\t-2e0\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        expect_rows(files[i], "a=1.5 b=-2 ");
}

TEST(table_errors_name_the_line_and_the_cause)
{
    expect_rows("", " is empty");
    expect_rows("title\nname,y\n", ":2: the header row lacks the column x_m");
    expect_rows("name,x,x_m\n", ":1: two columns give x_m; keep one");
    expect_rows("name,x\na,1\n\nb,nan\n", "a=1 :4: x_m: 'nan' is not a number");
    expect_rows("name,x\na\n", ":2: x_m is empty");
    expect_rows("name,x\na,1,5\n", ":2: the row has 3 cells, but the header names 2");
    expect_rows("name,x\n\"a,1\nb,2\n", ":2: a quote is never closed");
    expect_rows("name,x\na,\"1,234\"\n",
                ":2: x_m: '1,234' is ambiguous; use a decimal point and no thousands marks");
    expect_rows("name;x\na;1,5\nb;1.234\n",
                "a=1.5 :3: x_m: '1.234' has another decimal mark than the numbers before it");
}

static long count_lines(const char *path, enum read_result expected, struct error *err)
{
    struct lines *l = lines_open(path, err);
    struct bytes line;
    enum read_result result;
    long count = 0;
    while ((result = lines_next(l, &line, err)) == READ_OK)
        assert_int_equal(strtol(line.data, NULL, 10), ++count);
    assert_int_equal(result, expected);
    lines_close(l);
    return count;
}

TEST(gzip_gives_its_lines_up_to_where_it_was_cut)
{
    struct scratch file = scratch_file("");
    gzFile zipped = gzopen(file.path, "wb1");
    for (int i = 1; i <= 100000; i++)
        gzprintf(zipped, "%d\r\n", i);
    gzclose(zipped);
    struct error err;
    assert_int_equal(count_lines(file.path, READ_END, &err), 100000);
    assert_int_equal(ftruncate(file.fd, lseek(file.fd, 0, SEEK_END) / 2), 0);
    assert_in_range(count_lines(file.path, READ_FAILED, &err), 40000, 60000);
    assert_non_null(strstr(err.text, "cut short"));
    close(file.fd);
}

TEST(an_endless_line_is_refused)
{
    struct error err;
    assert_int_equal(count_lines("/dev/zero", READ_FAILED, &err), 0);
    assert_non_null(strstr(err.text, "/dev/zero:1: the line is longer"));
}

TEST(charts_escape_text_and_survive_odd_data)
{
    const double x[] = {0, 1, 2, 3}, y[] = {0.1, NAN, 0.3, 0.72}, high[] = {1, 1, 1.2, 0.9};
    const struct chart_series series[] = {
        {.kind = CHART_BAND, .name = "<b>&\x1b", .count = 4, .x = x, .y = y, .y_high = high},
        {.kind = CHART_LINE, .name = "line", .count = 4, .x = x, .y = y},
        {.kind = CHART_SCATTER, .count = 1, .x = x, .y = x},
        {.kind = CHART_BARS, .name = "bars", .count = 2, .y = (double[]){3, 4000}},
    };
    const struct chart_panel panels[] = {
        {.title = "Lines", .x_label = "x", .y_label = "y", .series = series, .series_count = 2},
        {.series = series + 2, .series_count = 1, .same_scale = true},
        {.series = series + 3,
         .series_count = 1,
         .categories = (const char *[]){"one", "two"},
         .category_count = 2,
         .log_y = true},
        {.title = "Nothing"},
    };
    struct buffer svg = {0};
    chart_draw(&svg, "Test", panels, COUNT_OF(panels), 2);
    assert_non_null(strstr(svg.data, ">&#60;b&#62;&#38;\\x1b<"));
    assert_non_null(strstr(svg.data, ">0.4<"));
    assert_non_null(strstr(svg.data, ">1000<"));
    assert_null(strstr(svg.data, "nan"));
    assert_null(strstr(svg.data, "inf"));
    buffer_free(&svg);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_read_the_same_however_they_were_saved),
        cmocka_unit_test(table_errors_name_the_line_and_the_cause),
        cmocka_unit_test(gzip_gives_its_lines_up_to_where_it_was_cut),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(charts_escape_text_and_survive_odd_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
