#include "ledger/allowance.h"

enum { REVIEW_MS = 15000 };

void allowance_start(struct allowance *a, struct consensus *consensus, const struct book *book)
{
    *a = (struct allowance){
        .consensus = consensus,
        .book = book,
        .last_token = consensus->decree.token_base,
        .review_at = host_after(book->host, span_ms(REVIEW_MS)),
    };
    consensus_withdraw(consensus, PROPOSE_LIMITS);
}

static bool is_lowering(const struct allowance *a)
{
    return a->lowering && a->lower_serial == a->consensus->decree.serial;
}

static unsigned ceiling_s(const struct allowance *a)
{
    return is_lowering(a) ? a->lower_s : a->consensus->decree.ceiling_s;
}

static unsigned greater(unsigned a, unsigned b)
{
    return a > b ? a : b;
}

bool allowance_permits(struct allowance *a, unsigned ttl_ms)
{
    unsigned length_s = lease_seconds(ttl_ms);
    a->recent_s = greater(a->recent_s, length_s);
    if (length_s <= ceiling_s(a))
        return true;
    a->wanted_s = greater(a->wanted_s, length_s);
    return false;
}

static void review(struct allowance *a, bool closing)
{
    unsigned needed_s = greater(table_longest_lease(&a->book->table), closing ? 0 : a->recent_s);
    a->recent_s = 0;
    a->review_at = host_after(a->book->host, span_ms(REVIEW_MS));
    /* In quarantine there may be leases that the table does not show. */
    if (needed_s >= ceiling_s(a) || book_quarantine_left(a->book).ns > 0)
        return;
    a->lowering = true;
    a->lower_s = needed_s;
    a->lower_serial = a->consensus->decree.serial;
}

void allowance_turn(struct allowance *a, bool closing)
{
    const struct decree *decree = &a->consensus->decree;
    if (a->wanted_s <= ceiling_s(a))
        a->wanted_s = 0;
    if (!a->wanted_s && (closing || host_reached(a->book->host, a->review_at)))
        review(a, closing);

    bool more_tokens = decree->token_last - a->last_token < TOKEN_BLOCK / 2;
    if (a->wanted_s || is_lowering(a) || more_tokens)
        consensus_propose(a->consensus, &(struct proposal){
                                            .kind = PROPOSE_LIMITS,
                                            .serial = decree->serial,
                                            .ceiling_s = greater(a->wanted_s, ceiling_s(a)),
                                            .more_tokens = more_tokens,
                                        });
}
