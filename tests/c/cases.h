/* The table of graphs and the table of operator calls that every back end must get right. */
#ifndef EW_TEST_CASES_H
#define EW_TEST_CASES_H

#include "harness.h"
#include "ops/operator.h"

typedef struct graph_spec {
    const char *name;
    int64_t sources, destinations, edges;
    int64_t hubs[4];   /* further edges, into nodes 0 and 1 and out of nodes 0 and 1 */
    int64_t community; /* if not 0, most edges stay within one of this many nodes */
} graph_spec;

ew_graph *make_graph(const ew_runtime *runtime, const graph_spec *spec);

typedef enum fill {
    ABSENT,
    PLAIN,
    HARD,    /* small whole numbers, so many ties, and now and then NaN or an infinity */
    DIVISOR, /* away from 0 */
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
case_table each_case, each_scalar_scatter;

/* A call with tensors of its own. */
typedef struct trial {
    ew_call call;
    guarded inputs[EW_MAX_INPUTS], outputs[EW_MAX_OUTPUTS];
} trial;

/* Draws the inputs. The outputs are all sentinels. */
void trial_draw(trial *t, const call_spec *spec, const ew_graph *graph, ew_dtype dtype);
/* The same inputs again. With `shuffle` above 0, each tensor gets some other layout. */
void trial_copy(trial *t, const trial *from, int shuffle);
/* Fills in the inputs that a forward call on this runtime must provide. */
void trial_prime(trial *t, const ew_runtime *runtime);
void trial_free(trial *t);

/* To within rounding, for dense tensors; and bit for bit, for any. */
void check_close(const ew_tensor *got, const ew_tensor *want, const char *name);
void check_identical(const ew_tensor *got, const ew_tensor *want, const char *name);
void trial_compare(const trial *got, const trial *want,
                   void (*check)(const ew_tensor *, const ew_tensor *, const char *));

#endif
