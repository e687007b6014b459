/* A certificate authority of the cluster's own. Everything goes in and comes out as PEM text. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct key_pair {
    struct buffer certificate, key;
};

struct certificate_request {
    const char *name;
    bool for_node;
    const char *const *hosts; /* A node's: the names and addresses by which clients reach it. */
    size_t host_count;
    int days;
};

/* Start each key_pair from all zeroes, and free it whatever the result. */
bool authority_create(struct key_pair *ca, int days, struct error *err);
bool authority_read(struct key_pair *ca, const char *certificate_path, const char *key_path,
                    struct error *err);
bool authority_issue(const struct key_pair *ca, const struct certificate_request *request,
                     struct key_pair *issued, struct error *err);
void key_pair_free(struct key_pair *pair);
