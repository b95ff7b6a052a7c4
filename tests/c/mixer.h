/* Random plans of a custom operator whose launches, streams and predecessors follow from a seed.
 * Each launch hashes all that it reads, so one that runs too early changes the plan's outputs. */
#ifndef EW_TEST_MIXER_H
#define EW_TEST_MIXER_H

#include "harness.h"
#include "plan/plan.h"

enum { MIXED_WORDS = 24, MOST_PORTS = 3 };

/* "test.mixer". It takes any number of int32 [MIXED_WORDS], and gives one or two. */
extern ew_operator mixer;
extern atomic_int mixer_declarations;
/* Whether host kernels now and then sleep or yield, and which seed's first launch fails. */
extern atomic_bool mixer_dawdles;
extern _Atomic int64_t mixer_failing_seed;

typedef struct words {
    int32_t at[MOST_PORTS][MIXED_WORDS];
} words;

/* Adds MOST_PORTS inputs, `calls` calls and MOST_PORTS outputs. Call i has the seed `seed` + i. */
ew_status add_mixers(ew_plan *plan, int64_t seed, int calls);
ew_plan *mixer_plan(const ew_runtime *runtime, int64_t seed, int calls, ew_plan_limits limits);

words random_words(void);

/* What that plan must give: the same calls made one by one, on a device or on one thread. */
words mix_eagerly(const ew_runtime *runtime, int64_t seed, int calls, const words *inputs);
words mix_serially(int64_t seed, int calls, const words *inputs);

ew_status run_on_words(const ew_runtime *runtime, ew_runner *runner, const words *inputs,
                       words *outputs);
void check_plan_mixes(const ew_runtime *runtime, const ew_plan *plan, int64_t seed, int calls);

#endif
