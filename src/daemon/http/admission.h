/* Who may stay connected, and who is answered: those whom the gate would let in. All but
 * admission_offer() runs on the HTTP thread while there is one. */
#pragma once

#include "daemon/gate.h"
#include "daemon/http/answer.h"

enum { CALLERS_MAX = 48 };

struct admission {
    struct address address;
    bool https;
    int owners; /* Its own, since answers on a shared one could cross. -1 if there are credentials.
                 */
    struct tls_credentials *credentials;
    _Atomic(struct tls_credentials *) offered;
    struct refusals *refusals; /* The loop's. */

    struct list strangers, admitted; /* Connections, the longest unserved first. */
    size_t count;
};

bool admission_open(struct admission *a, struct gate *gate, const struct address *address,
                    bool https, struct error *err);
void admission_close(struct admission *a);
/* From now on, judge each request by these. */
void admission_offer(struct admission *a, struct tls_credentials *credentials);

/* An MHD_NotifyConnectionCallback. */
void admission_on_connection(void *admission, struct MHD_Connection *connection, void **caller,
                             enum MHD_ConnectionNotificationCode event);
/* If the request is refused, this fills in the answer. With `open`, only its Host is checked. */
bool admission_check(struct admission *a, struct answer *answer, bool open);
