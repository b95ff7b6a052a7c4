/* Writing a computation once, for a runtime on the host or on an NPU. */
#ifndef EW_TEST_ASCEND_CALLS_H
#define EW_TEST_ASCEND_CALLS_H

#include "cases.h"
#include "probe.h"

/* A runtime, with the tensors that have been made on it. */
typedef struct place {
    ew_runtime *runtime;
    const ew_graph *graph;
    int count;
    ew_tensor tensors[400];
} place;

void place_open(place *p, const char *backend, const ew_graph *graph);
void place_close(place *p);

const ew_tensor *blank(place *p, ew_tensor like);
const ew_tensor *sent(place *p, ew_tensor from);
/* The values repeat to fill it. With none, they are the harness's next random numbers. */
const ew_tensor *filled(place *p, ew_tensor like, int64_t period, const double *values);
#define RANDOM(p, ...) filled(p, SHAPED(__VA_ARGS__), 0, NULL)
#define FILLED(p, like, ...)                                                                       \
    filled(p, like, EW_COUNT_OF(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})
/* A copy on the host, which `host` then owns. */
const ew_tensor *fetched(place *host, const place *from, const ew_tensor *tensor);

/* Runs a call on the place's graph, and returns it with all its outputs. */
ew_call invoke(place *p, const char *op, ew_call call);
#define CALL(p, op, ...) invoke(p, op, (ew_call){NULL, NULL, __VA_ARGS__})

/* Edges from every node to every node, in a random order. */
ew_graph *make_clique(int64_t nodes);

/* Puts the place on a stream of the caller's own. */
void use_new_stream(place *p);

acl_counts probed(void);

#endif
