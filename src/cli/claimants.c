#include "cli/claimants.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

struct description claimant_describe(const struct claimant *c)
{
    struct bytes name = c->label.size ? c->label : c->value.size ? c->value : bytes_of("a client");
    struct buffer text = {0};
    buffer_printf(&text, "%s (", text_show(name).text);
    if (c->pid)
        buffer_printf(&text, "pid %" PRId64 "%s", c->pid, c->host.size ? " " : ", ");
    if (c->host.size)
        buffer_printf(&text, "on %s, ", text_show(c->host).text);
    buffer_printf(&text, "token %" PRId64 ", for %s%s)", c->token, text_show_span(c->age).text,
                  bytes_is_word(c->state, "revoked") ? ", revoked" : "");
    struct description description;
    snprintf(description.text, sizeof description.text, "%s", text.data);
    buffer_free(&text);
    return description;
}
