/* The library's table of cases, with each tensor in guarded memory. */
#ifndef EW_TEST_CASES_H
#define EW_TEST_CASES_H

#include "check/sample.h"
#include "harness.h"

ew_graph *make_graph(const ew_runtime *runtime, const graph_spec *spec);

/* The whole table, but for `linear` where the host has no BLAS. */
case_table each_case;

/* A call with tensors of its own. */
typedef struct trial {
    ew_call call;
    guarded inputs[EW_MAX_INPUTS], outputs[EW_MAX_OUTPUTS];
    ew_tensor slots[EW_MAX_INPUTS]; /* the inputs' views */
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
