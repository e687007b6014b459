#include "os/socket_owner.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

int socket_owner_open(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static void put_address(const union socket_address *a, __be32 number[static 4], __be16 *port)
{
    if (a->any.sa_family == AF_INET) {
        number[0] = a->v4.sin_addr.s_addr;
        *port = a->v4.sin_port;
    } else {
        memcpy(number, &a->v6.sin6_addr, sizeof a->v6.sin6_addr);
        *port = a->v6.sin6_port;
    }
}

bool socket_owner_find(int asker, const union socket_address *at, const union socket_address *to,
                       uid_t *owner, struct error *err)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (uint8_t)at->any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg found;
            struct nlmsgerr failure;
        };
    } answer;
    struct inet_diag_sockid *id = &question.body.id;
    put_address(at, id->idiag_src, &id->idiag_sport);
    if (to)
        put_address(to, id->idiag_dst, &id->idiag_dport);

    /* The kernel answers within send(). Only a privileged process can write to us. */
    if (send(asker, &question, sizeof question, 0) < 0 ||
        recv(asker, &answer, sizeof answer, 0) < 0)
        return error_set(err, "%s", strerror(errno));
    if (answer.header.nlmsg_type == NLMSG_ERROR)
        return error_set(err, "%s", strerror(-answer.failure.error));
    /* Failing a connected socket, the kernel reports a listener on that port. And a socket that its
     * process has closed may read as root's. */
    if ((answer.found.idiag_state == TCP_LISTEN) != !to ||
        (answer.found.idiag_inode == 0 && answer.found.idiag_uid == 0))
        return error_set(err, "it has closed its socket already");
    *owner = answer.found.idiag_uid;
    return true;
}
