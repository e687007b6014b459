#include "ledger/details.h"

void details_put(struct buffer *out, const struct details *d)
{
    if (!d->value.size && !d->owner.size && !d->host.size && !d->label.size && !d->pid &&
        !d->weight)
        return;
    put_bytes(out, d->value);
    put_bytes(out, d->owner);
    put_bytes(out, d->host);
    put_bytes(out, d->label);
    put_signed(out, d->pid);
    put_signed(out, d->weight);
}

void details_take(struct reader *in, struct details *d)
{
    *d = (struct details){0};
    if (in->rest.size == 0)
        return;
    d->value = take_bytes(in, LOCK_VALUE_MAX);
    d->owner = take_bytes(in, LOCK_OWNER_MAX);
    d->host = take_bytes(in, LOCK_LABEL_MAX);
    d->label = take_bytes(in, LOCK_LABEL_MAX);
    d->pid = take_signed(in);
    d->weight = take_signed(in);
    if (in->rest.size > 0)
        reader_fail(in);
}
