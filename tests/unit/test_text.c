#include "unit.h"

#include "base/address.h"
#include "base/text.h"

static int64_t span_ns(const char *text)
{
    struct span d;
    struct error err;
    return text_parse_span(text, &d, &err) ? d.ns : -1;
}

TEST(durations)
{
    assert_int_equal(span_ns("500ms"), 500 * NS_PER_MS);
    assert_int_equal(span_ns("2M"), 120 * NS_PER_S);
    assert_int_equal(span_ns("1d"), span_ns("24h"));
    assert_int_equal(span_ns("0.25"), 250 * NS_PER_MS);
    assert_int_equal(span_ns("10 s"), 10 * NS_PER_S);
    const char *wrong[] = {"", "s", "-1", "nan", "inf", "0x10", "1e3", "5 parsecs", "9999999999h"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(span_ns(wrong[i]), -1);
}

TEST(integers_do_not_wrap)
{
    int64_t value;
    assert_true(text_to_int(bytes_of("9223372036854775807"), &value));
    assert_int_equal(value, INT64_MAX);
    assert_false(text_to_int(bytes_of("9223372036854775808"), &value));
    assert_false(text_to_int(bytes_of("-"), &value));
    assert_false(text_to_int(bytes_of("1 "), &value));
}

TEST(shown_text_cannot_act_on_a_terminal)
{
    assert_string_equal(text_show_string("caf\xc3\xa9 \x1b[2J\n\\").text,
                        "caf\xc3\xa9 \\x1b[2J\\x0a\\\\");
    assert_string_equal(text_show_string("\xc2\x9b\xff\xc0\xaf").text, "\\xc2\\x9b\\xff\\xc0\\xaf");
    char controls[500];
    memset(controls, 1, sizeof controls);
    assert_non_null(strstr(text_show((struct bytes){controls, sizeof controls}).text, "\\x01..."));
}

TEST(addresses)
{
    struct address a;
    struct error err;
    assert_true(address_parse("[::1]:80", 7, &a, &err));
    assert_string_equal(address_show(&a).text, "[::1]:80");
    assert_true(address_parse("db-1.example", 7, &a, &err));
    assert_int_equal(a.port, 7);
    const char *wrong[] = {"", ":80", "a:", "a:0", "a:65536", "::1", "[::1", "a b:1", "fe80::1"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(address_parse(wrong[i], 7, &a, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations),
        cmocka_unit_test(integers_do_not_wrap),
        cmocka_unit_test(shown_text_cannot_act_on_a_terminal),
        cmocka_unit_test(addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
