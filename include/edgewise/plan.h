/* Plans: calls of operators whose streams, events and memory are worked out once, and then
 * replayed. docs/plans.md says what compiling does and what the file holds.
 *
 * A plan's tensors are symbolic: their device is EW_DEVICE_PLAN, and they have no elements yet. To
 * view one another way, change the shape, the strides (to none below 0) and the offset of a copy.
 * A call that fails leaves the plan as it was. Threads may share a plan that none of them changes.
 */
#ifndef EDGEWISE_PLAN_H
#define EDGEWISE_PLAN_H

#include <stdio.h>

#include "edgewise/operator.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ew_plan ew_plan;

/* The plan keeps the runtime's allocator, not the runtime. Destroy its runners first. */
EW_API ew_status ew_plan_create(const ew_runtime *runtime, ew_plan **plan);
EW_API void ew_plan_destroy(ew_plan *plan);

/* A tensor that each run supplies, with the dtype and shape of `like`. */
EW_API ew_status ew_plan_add_input(ew_plan *plan, const char *name, const ew_tensor *like,
                                   ew_tensor *input);

/* The plan's own copies of a tensor and of a graph, for use in its calls. */
EW_API ew_status ew_plan_add_constant(ew_plan *plan, const ew_tensor *tensor, ew_tensor *constant);
EW_API ew_status ew_plan_add_graph(const ew_runtime *runtime, ew_plan *plan, const ew_graph *graph,
                                   const ew_graph **copy);

/* A call on the plan's tensors and graphs, whose `outputs` are ignored. It makes the required
 * outputs, and optional output i if bit i of `wanted` is set; the other results get rank 0. */
EW_API ew_status ew_plan_add_call(ew_plan *plan, const ew_call *call, uint32_t wanted,
                                  ew_tensor results[EW_MAX_OUTPUTS]);

/* A tensor that each run writes to the caller's memory. */
EW_API ew_status ew_plan_add_output(ew_plan *plan, const char *name, const ew_tensor *tensor);

/* What the target allows. 0 is the default in each. */
typedef struct ew_plan_limits {
    int32_t streams;               /* that run side by side: 1 to 64, and by default 32 */
    int32_t tasks_per_stream;      /* at least 3; a longer stream goes on in another */
    int32_t launches_per_operator; /* an operator that needs more is refused */
} ew_plan_limits;

/* Declares every call for the runtime's back end, lays out streams, events and memory, and checks
 * the result. After this nothing can be added. It may be done again, with other limits, for a
 * loaded plan too; runners made before then refuse to run. `limits` may be NULL. */
EW_API ew_status ew_plan_compile(const ew_runtime *runtime, ew_plan *plan,
                                 const ew_plan_limits *limits);

/* The file appears whole or not at all. Loading gives a compiled plan, and needs its custom
 * operators registered, unless their device code is enough. Damage is detected, but a plan is code:
 * load only those that you trust. */
EW_API ew_status ew_plan_save(const ew_plan *plan, const char *path);
EW_API ew_status ew_plan_load(const ew_runtime *runtime, const char *path, ew_plan **plan);

/* The name of an input or output, in the order of adding, or NULL past the last. `like`, if given,
 * becomes a dense host view of its dtype and shape, whose buffer is for the caller to set. */
EW_API const char *ew_plan_input(const ew_plan *plan, int32_t index, ew_tensor *like);
EW_API const char *ew_plan_output(const ew_plan *plan, int32_t index, ew_tensor *like);

/* A compiled plan's streams, tasks, events and memory, for people to read. */
EW_API ew_status ew_plan_print(const ew_plan *plan, FILE *file);

/* The arena and events for running a compiled plan, one run at a time. For concurrent runs, make a
 * runner for each. It uses no more threads than the runtime that it was made with has. */
typedef struct ew_runner ew_runner;

EW_API ew_status ew_runner_create(const ew_runtime *runtime, const ew_plan *plan,
                                  ew_runner **runner);
EW_API void ew_runner_destroy(ew_runner *runner);

/* One dense tensor for each input and output, at any addresses; an output may overlap nothing. It
 * allocates nothing. If a launch fails, so does the run, and the outputs may be partly written. On
 * a device the run is queued on the runtime's stream, and tensors must be aligned to its vectors.
 */
EW_API ew_status ew_runner_run(const ew_runtime *runtime, ew_runner *runner,
                               const ew_tensor *inputs, const ew_tensor *outputs);

/* The same on the host, and writes the run's timeline as Chrome's trace JSON, which Perfetto opens.
 */
EW_API ew_status ew_runner_trace(const ew_runtime *runtime, ew_runner *runner,
                                 const ew_tensor *inputs, const ew_tensor *outputs, FILE *file);

#ifdef __cplusplus
}
#endif
#endif
