/* Whose word counts, when a coordinator looks for nodes that all hear each other. */
#include "unit.h"

#include "cluster/mesh.h"

enum { SELF, STEADY, JOINED, DROPPED };
enum { LAST_VIEW = 1 << SELF | 1 << STEADY | 1 << DROPPED };
enum { THIS_VIEW = 1 << SELF | 1 << STEADY | 1 << JOINED };
enum { ALL = LAST_VIEW | THIS_VIEW };

/* In view 2, STEADY says that it hears the members of view 1. */
static node_set largest(uint64_t said_in_epoch, node_set broken)
{
    struct roster roster = {.self = SELF, .nodes = ALL};
    struct links links = {.roster = &roster, .up = ALL & ~set_of(SELF)};
    struct views v = {.links = &links, .member = true, .view = {2, SELF, THIS_VIEW, {0}}};
    v.stances[SELF] = (struct stance){.epoch = 2, .hears = ALL, .broken = broken};
    v.stances[STEADY] = (struct stance){.epoch = said_in_epoch, .hears = LAST_VIEW};
    v.stances[JOINED] = (struct stance){.epoch = 2, .hears = THIS_VIEW};
    v.stances[DROPPED] = (struct stance){.epoch = 2, .hears = LAST_VIEW};
    return mesh_largest(&v, ALL);
}

TEST(what_was_said_in_the_last_view_does_not_undo_this_one)
{
    assert_int_equal(largest(1, 0), THIS_VIEW);
}

TEST(what_is_said_in_this_view_does)
{
    assert_int_equal(largest(2, 0), LAST_VIEW);
}

TEST(nothing_is_assumed_of_a_member_whose_link_has_failed)
{
    assert_int_equal(largest(1, set_of(STEADY)), LAST_VIEW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_said_in_the_last_view_does_not_undo_this_one),
        cmocka_unit_test(what_is_said_in_this_view_does),
        cmocka_unit_test(nothing_is_assumed_of_a_member_whose_link_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
