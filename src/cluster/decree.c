#include "cluster/decree.h"

void decree_init(struct decree *d, const struct roster *roster)
{
    *d = (struct decree){
        .roster = *roster, .voters = roster_voters(roster), .view.coordinator = NO_NODE};
}

bool decree_allows(const struct decree *d, const struct proposal *p)
{
    if (d->token_last > TOKEN_MAX - TOKEN_BLOCK)
        return false;
    if (p->kind == PROPOSE_LIMITS)
        return p->serial == d->serial;
    if (p->kind == PROPOSE_ROSTER && !roster_follows(&d->roster, &p->roster))
        return false;
    /* Any two views then share a node, which cannot acknowledge for both. */
    node_set voters = p->kind == PROPOSE_ROSTER ? roster_voters(&p->roster) : d->voters;
    return p->view.epoch == d->view.epoch + 1 && set_is_majority(p->view.members, voters) &&
           set_covers(voters, p->view.members) && set_has(p->view.members, p->view.coordinator);
}

static void enter_view(struct decree *d, const struct view *next)
{
    NODE_SET_EACH (slot, EVERY_SLOT)
        d->attendance[slot] <<= 1;
    NODE_SET_EACH (slot, next->members) {
        if (d->view.incarnations[slot] != next->incarnations[slot])
            d->attendance[slot] = 0;
        d->attendance[slot] |= 1;
        d->view.incarnations[slot] = next->incarnations[slot];
    }
    d->view.epoch = next->epoch;
    d->view.coordinator = next->coordinator;
    d->view.members = next->members;
    d->token_base = d->token_last;
    d->token_last += TOKEN_BLOCK;
}

void decree_apply(struct decree *d, const struct proposal *p)
{
    if (!decree_allows(d, p))
        return;
    d->serial++;
    if (p->kind == PROPOSE_ROSTER) {
        d->roster = p->roster;
        d->voters = roster_voters(&p->roster);
    }
    if (p->kind != PROPOSE_LIMITS) {
        enter_view(d, &p->view);
        memcpy(d->reason, p->reason, sizeof d->reason);
        return;
    }
    d->ceiling_s = p->ceiling_s;
    if (p->more_tokens)
        d->token_last += TOKEN_BLOCK;
}

bool decree_witnessed_since(const struct decree *d, uint64_t after)
{
    uint64_t witnessed = 0, views = d->view.epoch - after;
    NODE_SET_EACH (slot, d->view.members)
        witnessed |= d->attendance[slot];
    return views < 64 && (~witnessed & ((UINT64_C(1) << views) - 1)) == 0;
}

static void view_put(struct buffer *out, const struct view *view)
{
    put_number(out, view->epoch);
    put_number(out, (uint64_t)view->coordinator + 1);
    put_number(out, view->members);
    NODE_SET_EACH (slot, EVERY_SLOT)
        put_number(out, view->incarnations[slot]);
}

static void view_take(struct reader *in, struct view *view)
{
    view->epoch = take_at_most(in, INT64_MAX);
    view->coordinator = (int)take_at_most(in, NODES_MAX) - 1;
    view->members = (node_set)take_at_most(in, EVERY_SLOT);
    NODE_SET_EACH (slot, EVERY_SLOT)
        view->incarnations[slot] = take_number(in);
    if (view->epoch > 0 && !set_has(view->members, view->coordinator))
        reader_fail(in);
}

void decree_put(struct buffer *out, const struct decree *d)
{
    put_number(out, d->serial);
    roster_put(out, &d->roster);
    view_put(out, &d->view);
    put_text(out, d->reason);
    NODE_SET_EACH (slot, EVERY_SLOT)
        put_number(out, d->attendance[slot]);
    put_number(out, d->ceiling_s);
    put_number(out, d->token_base);
    put_number(out, d->token_last);
}

void decree_take(struct reader *in, struct decree *d)
{
    d->serial = take_number(in);
    roster_take(in, &d->roster);
    d->voters = roster_voters(&d->roster);
    view_take(in, &d->view);
    take_text(in, d->reason, sizeof d->reason);
    NODE_SET_EACH (slot, EVERY_SLOT)
        d->attendance[slot] = take_number(in);
    d->ceiling_s = (unsigned)take_at_most(in, CEILING_MAX_S);
    d->token_base = take_at_most(in, TOKEN_MAX);
    d->token_last = take_at_most(in, TOKEN_MAX);
}

void proposal_put(struct buffer *out, const struct proposal *p)
{
    put_number(out, p->kind);
    if (p->kind == PROPOSE_ROSTER)
        roster_put(out, &p->roster);
    if (p->kind != PROPOSE_LIMITS) {
        view_put(out, &p->view);
        put_text(out, p->reason);
        return;
    }
    put_number(out, p->serial);
    put_number(out, p->ceiling_s);
    put_number(out, p->more_tokens);
}

void proposal_take(struct reader *in, struct proposal *p)
{
    *p = (struct proposal){.kind = (enum proposal_kind)take_at_most(in, PROPOSAL_KINDS - 1)};
    if (p->kind == PROPOSE_ROSTER)
        roster_take(in, &p->roster);
    if (p->kind != PROPOSE_LIMITS) {
        view_take(in, &p->view);
        take_text(in, p->reason, sizeof p->reason);
        return;
    }
    p->serial = take_number(in);
    p->ceiling_s = (unsigned)take_at_most(in, CEILING_MAX_S);
    p->more_tokens = take_flag(in);
}
