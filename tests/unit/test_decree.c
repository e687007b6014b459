/* What Raft's state machine refuses. An honest proposer seldom or never asks for these. */
#include "unit.h"

#include "cluster/decree.h"
#include "cluster/raft_codec.h"

static struct decree of_five_nodes(void)
{
    struct roster roster;
    struct decree d;
    roster_found(&roster, &(struct settings){.founder_count = 5});
    roster_form(&roster, (uint64_t[NODES_MAX]){1, 2, 3, 4, 5});
    decree_init(&d, &roster);
    return d;
}

static bool applies(struct decree *d, struct proposal p)
{
    uint64_t before = d->serial;
    decree_apply(d, &p);
    return d->serial != before;
}

static struct proposal view(uint64_t epoch, node_set members)
{
    return (struct proposal){.view = {epoch, __builtin_ctz(members), members, {0}}};
}

static bool roster_decodes(const char *host)
{
    struct roster roster = {0};
    struct node_entry node = {"a", {"", 1}};
    struct buffer out = {0};
    memcpy(node.address.host, host, strlen(host) + 1);
    roster_set(&roster, 0, &node);
    roster_put(&out, &roster);
    struct reader in = {.rest = buffer_bytes(&out)};
    roster_take(&in, &roster);
    buffer_free(&out);
    return !in.failed;
}

TEST(a_roster_holds_only_hosts_that_are_safe_to_print)
{
    assert_true(roster_decodes("fe80::1%eth0"));
    assert_false(roster_decodes("a\nb"));
}

TEST(an_entry_never_changes_the_configuration_of_raft)
{
    for (int type = RAFT_COMMAND; type <= RAFT_CHANGE; type++) {
        struct reader in = {.rest = {(char[]){1, (char)type, 0}, 3}};
        raft_entry_peek(&in);
        assert_int_equal(in.failed, type == RAFT_CHANGE);
    }
}

TEST(a_snapshot_must_hold_a_whole_decree)
{
    struct buffer decree = {0};
    decree_put(&decree, &(struct decree){0});
    for (size_t cut = 0; cut <= 1; cut++) {
        struct buffer out = {0};
        struct raft_buffer data = {decree.data, decree.size - cut};
        raft_snapshot_put(
            &out, &(struct raft_snapshot){.index = 1, .term = 1, .bufs = &data, .n_bufs = 1});
        struct raft_snapshot *taken =
            raft_snapshot_take(&(struct reader){.rest = buffer_bytes(&out)});
        assert_int_equal(taken == NULL, cut);
        if (taken)
            raft_snapshot_free(taken);
        buffer_free(&out);
    }
    buffer_free(&decree);
}

TEST(of_two_views_for_one_epoch_only_the_first_holds)
{
    struct decree d = of_five_nodes();
    assert_false(applies(&d, view(2, 0x07)));
    assert_true(applies(&d, view(1, 0x07)));
    assert_false(applies(&d, view(1, 0x1c)));
    assert_true(applies(&d, view(2, 0x1c)));
}

TEST(a_view_is_a_majority_of_the_voters)
{
    for (node_set members = 1; members < 0x40; members++) {
        struct decree d = of_five_nodes();
        assert_int_equal(applies(&d, view(1, members)), members < 0x20 && set_size(members) >= 3);
    }
}

TEST(voters_go_one_at_a_time)
{
    struct decree d = of_five_nodes();
    struct proposal one = view(1, 0x07);
    one.kind = PROPOSE_ROSTER;
    one.roster = d.roster;
    one.roster.version++;
    roster_remove(&one.roster, 4);
    struct proposal two = one;
    roster_remove(&two.roster, 3);
    assert_false(applies(&d, two));
    assert_true(applies(&d, one));
}

TEST(a_late_proposal_cannot_lower_the_ceiling_again)
{
    struct decree d = of_five_nodes();
    struct proposal lower = {.kind = PROPOSE_LIMITS, .ceiling_s = 1};
    assert_true(applies(&d, lower));
    assert_true(
        applies(&d, (struct proposal){.kind = PROPOSE_LIMITS, .serial = 1, .ceiling_s = 30}));
    assert_false(applies(&d, lower));
    assert_int_equal(d.ceiling_s, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_roster_holds_only_hosts_that_are_safe_to_print),
        cmocka_unit_test(an_entry_never_changes_the_configuration_of_raft),
        cmocka_unit_test(a_snapshot_must_hold_a_whole_decree),
        cmocka_unit_test(of_two_views_for_one_epoch_only_the_first_holds),
        cmocka_unit_test(a_view_is_a_majority_of_the_voters),
        cmocka_unit_test(voters_go_one_at_a_time),
        cmocka_unit_test(a_late_proposal_cannot_lower_the_ceiling_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
