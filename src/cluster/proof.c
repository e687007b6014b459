#include "cluster/proof.h"

#include "cluster/roster.h"

bool proof_allows_node(const struct proof *proof, const char *name)
{
    if (!proof->node_names)
        return proof->access == ACCESS_OPERATOR;
    for (const char *next = proof->node_names, *end; (end = strchr(next, ' ')); next = end + 1)
        if (bytes_equal((struct bytes){next, (size_t)(end - next)}, bytes_of(name)))
            return true;
    return false;
}

bool proof_allows_operating(const struct proof *proof, const struct roster *roster)
{
    NODE_SET_EACH (slot, roster->nodes)
        if (proof_allows_node(proof, roster->names[slot]))
            return true;
    return proof->access == ACCESS_OPERATOR;
}
