#include "lock/graph.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/memory.h"

struct edge {
    int to, next;
};

struct vertex {
    int edges, unexplored; /* The heads of lists, or -1. */
    int order, low;        /* As in Tarjan's algorithm. 0 until it is reached. */
    int caller, below;     /* On the path of the search, and on the stack of open vertices. */
    bool closed, leaks;
    int reached_from;
};

void graph_init(struct graph *g, size_t vertex_count)
{
    *g = (struct graph){.vertices = mem_resize(NULL, vertex_count, sizeof *g->vertices),
                        .vertex_count = vertex_count};
    for (size_t i = 0; i < vertex_count; i++)
        g->vertices[i] = (struct vertex){.edges = -1, .unexplored = -1, .reached_from = NO_VERTEX};
}

void graph_free(struct graph *g)
{
    free(g->vertices);
    free(g->edges);
}

void graph_add_edge(struct graph *g, int from, int to)
{
    struct vertex *v = &g->vertices[from];
    g->edges = mem_grow(g->edges, g->edge_count, &g->edge_capacity, sizeof *g->edges);
    g->edges[g->edge_count] = (struct edge){to, v->edges};
    v->edges = v->unexplored = (int)g->edge_count++;
}

/* Takes the component of `root` off the stack, and returns the new top. */
static int close_component(struct graph *g, int root, int top, int *knots)
{
    struct vertex *v = g->vertices;
    bool knot = top != root;
    for (int i = top; i != v[root].below; i = v[i].below)
        knot &= !v[i].leaks;
    for (int i = top; i != v[root].below; i = v[i].below) {
        v[i].closed = true;
        knots[i] = knot ? root : NO_VERTEX;
    }
    return v[root].below;
}

/* Without recursion, since a chain of waits can be as long as there are waiters. */
static void search(struct graph *g, int at, int *count, int *knots)
{
    struct vertex *v = g->vertices;
    int top = NO_VERTEX;
    for (v[at].caller = NO_VERTEX; at != NO_VERTEX;) {
        if (v[at].order == 0) {
            v[at].order = v[at].low = ++*count;
            v[at].below = top;
            top = at;
        }
        if (v[at].unexplored < 0) {
            if (v[at].low == v[at].order)
                top = close_component(g, at, top, knots);
            at = v[at].caller;
            continue;
        }
        const struct edge *edge = &g->edges[v[at].unexplored];
        struct vertex *to = &v[edge->to];
        if (to->order == 0) { /* The edge is looked at again on the way back. */
            to->caller = at;
            at = edge->to;
            continue;
        }
        v[at].leaks |= to->closed;
        if (!to->closed && to->low < v[at].low)
            v[at].low = to->low;
        v[at].unexplored = edge->next;
    }
}

void graph_find_knots(struct graph *g, int *knots)
{
    int count = 0;
    for (size_t i = 0; i < g->vertex_count; i++)
        if (g->vertices[i].order == 0)
            search(g, (int)i, &count, knots);
}

size_t graph_find_cycle(struct graph *g, int start, int *cycle)
{
    struct vertex *v = g->vertices;
    size_t queued = 1, length = 0;
    cycle[0] = start; /* First it is the queue of a breadth-first search. */
    for (size_t i = 0; v[start].reached_from == NO_VERTEX; i++) {
        BATON_ASSERT(i < queued);
        for (int e = v[cycle[i]].edges; e >= 0; e = g->edges[e].next) {
            int to = g->edges[e].to;
            if (v[to].reached_from != NO_VERTEX)
                continue;
            v[to].reached_from = cycle[i];
            if (to != start)
                cycle[queued++] = to;
        }
    }
    for (int at = start; length == 0 || at != start; at = v[at].reached_from)
        length++;
    for (int at = v[start].reached_from, i = (int)length - 1; i > 0; at = v[at].reached_from)
        cycle[i--] = at;
    return length;
}
