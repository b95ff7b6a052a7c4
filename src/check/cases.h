/* The table of operator calls that every back end must get right, and the graphs to make them on.
 * The tests use it, and so does the check of a user's own device. */
#ifndef EW_CHECK_CASES_H
#define EW_CHECK_CASES_H

#include "ops/operator.h"

enum { STATS_INPUT = 7 }; /* of attention's backward calls */

typedef struct graph_spec {
    const char *name;
    int64_t sources, destinations, edges;
    int64_t hubs[4];   /* further edges, into nodes 0 and 1 and out of nodes 0 and 1 */
    int64_t community; /* if not 0, most edges stay within one of this many nodes */
} graph_spec;

typedef enum fill {
    ABSENT,
    PLAIN,
    HARD,    /* small whole numbers, so many ties, and now and then NaN or an infinity */
    DIVISOR, /* away from 0 */
    LARGE,   /* positive, and so near the dtype's limit that two of them add up past it */
    LOGITS,  /* far apart, and often -inf */
    WINNERS, /* of a max over hard values, to the destinations */
    INDEX,   /* each edge's destination */
    LENGTHS, /* the in-degrees */
    SEED,
    STATS, /* of the forward call, by the back end under test */
} fill;

enum { HEADS = EW_EDGE + 1 }; /* as `rows`: the shape is all of it */

typedef struct input_spec {
    fill fill;
    int rows; /* an ew_target, or HEADS */
    int rank;
    int64_t shape[3];
} input_spec;

typedef struct call_spec {
    const char *op;
    ew_attr attrs[EW_MAX_ATTRS];
    input_spec inputs[EW_MAX_INPUTS];
    unsigned unwanted; /* a bit for each output to leave out */
} call_spec;

/* Calls `visit` for each entry of the table. */
typedef void case_table(void (*visit)(const call_spec *spec, void *user), void *user);
case_table ew_each_case, ew_each_scalar_scatter, ew_each_brief_case;

/* The fused messages among them. A message's inputs come after its seeds, one to a slot. */
case_table ew_each_program, ew_each_brief_program;

#endif
