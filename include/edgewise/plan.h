/* Plans: lists of operator calls, on fixed graphs and shapes, that can be saved and run many times.
 * `docs/plans.md` says what compiling does and what the file holds.
 *
 * Make a plan, and add its inputs, constants, graphs, calls and outputs. Then *compile* it, which
 * works out its streams, events and memory once. An *event* makes one stream wait for another. A
 * *task* is a launch, or the recording of an event, or a wait for one. The *arena* is the memory
 * that intermediate results and workspace share. A *runner* holds an arena, and replays the plan.
 *
 * A plan's tensors are *symbolic*: their device is `EW_DEVICE_PLAN`, and they have no elements yet.
 * They belong to the plan, so do not release them. To view one another way, copy the struct and
 * change its shape, strides and offset. The view must stay within the tensor, and no stride may be
 * negative.
 *
 * A function that fails leaves the plan as it was. Threads may share a plan while none of them
 * changes it. */
#ifndef EDGEWISE_PLAN_H
#define EDGEWISE_PLAN_H

#include <stdio.h>

#include "edgewise/operator.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A plan. It keeps the allocator of the runtime that made it, but not the runtime itself. */
typedef struct ew_plan ew_plan;

/* Makes an empty plan. `*plan` receives it. Free it with `ew_plan_destroy`. */
EW_API ew_status ew_plan_create(const ew_runtime *runtime, ew_plan **plan);

/* Frees `plan`, with its constants and graphs. Destroy its runners first. `plan` may be `NULL`. */
EW_API void ew_plan_destroy(ew_plan *plan);

/* Adds to `plan` an input, which is a tensor that each run supplies.
 *
 * - `name` must differ from the names of the plan's other inputs.
 * - `like` gives the dtype and the shape. Its other fields are ignored.
 * - `input` receives the symbolic tensor, for use in the plan's calls. */
EW_API ew_status ew_plan_add_input(ew_plan *plan, const char *name, const ew_tensor *like,
                                   ew_tensor *input);

/* Adds to `plan` a constant, such as a layer's weights.
 *
 * - `tensor` is on the host. The plan copies its elements.
 * - `constant` receives the symbolic tensor, for use in the plan's calls. It is dense, with the
 *   dtype and shape of `tensor`. */
EW_API ew_status ew_plan_add_constant(ew_plan *plan, const ew_tensor *tensor, ew_tensor *constant);

/* Adds to `plan` a copy of `graph`. `*copy` receives the copy, for use in the plan's calls. It
 * belongs to the plan, so do not destroy it. */
EW_API ew_status ew_plan_add_graph(const ew_runtime *runtime, ew_plan *plan, const ew_graph *graph,
                                   const ew_graph **copy);

/* Checks a call, and adds it to `plan`. Nothing runs yet.
 *
 * - `call` names a built-in or registered operator. Its inputs must be this plan's symbolic
 *   tensors, and its graph must come from `ew_plan_add_graph`. Its `outputs` are ignored.
 * - `wanted` has bit `i` set to ask for the optional output `i`. The required outputs are always
 *   made. A call must make at least one output.
 * - `results` is your array of `EW_MAX_OUTPUTS` tensors. It receives a symbolic tensor for each
 *   output that is made. The others get rank 0. */
EW_API ew_status ew_plan_add_call(ew_plan *plan, const ew_call *call, uint32_t wanted,
                                  ew_tensor results[EW_MAX_OUTPUTS]);

/* Adds to `plan` an output, which is a tensor that each run writes to the caller's memory.
 *
 * - `name` must differ from the names of the plan's other outputs.
 * - `tensor` is one of this plan's symbolic tensors, or a view of one. */
EW_API ew_status ew_plan_add_output(ew_plan *plan, const char *name, const ew_tensor *tensor);

/* What the host or device that runs a plan allows. A field that is 0 takes its default.
 *
 * - `streams` is the most streams that run side by side, from 1 to 64. The default is 32.
 * - `tasks_per_stream` is the most tasks on one stream, and is at least 3. A longer stream goes on
 *   in another. The default is the device's own limit, if it has one.
 * - `launches_per_operator` is the most launches in one call. An operator that needs more is
 *   refused. By default there is no limit. */
typedef struct ew_plan_limits {
    int32_t streams;
    int32_t tasks_per_stream;
    int32_t launches_per_operator;
} ew_plan_limits;

/* Compiles `plan` for the runtime's back end. It has every call declare its launches, lays out the
 * streams, events and memory, and checks the result. After this, nothing can be added to the plan.
 * `limits` may be `NULL`, for the defaults.
 *
 * A compiled or loaded plan may be compiled again, with other limits or another runtime. Runners
 * that were made before then refuse to run. */
EW_API ew_status ew_plan_compile(const ew_runtime *runtime, ew_plan *plan,
                                 const ew_plan_limits *limits);

/* Writes `plan`, which must be compiled, to the file at `path`. It replaces a regular file that is
 * there. The new file appears whole or not at all. */
EW_API ew_status ew_plan_save(const ew_plan *plan, const char *path);

/* Reads a plan from the file at `path`. `*plan` receives it, compiled for the runtime's back end.
 * Free it with `ew_plan_destroy`.
 *
 * If the saved launches do not fit this build of the library or this runtime, the plan is compiled
 * afresh. Register its custom operators first. That is needless only on a device that the saved
 * launches fit, for the file holds their device code.
 *
 * A damaged file is detected. But a plan is code, so load only those that you trust. */
EW_API ew_status ew_plan_load(const ew_runtime *runtime, const char *path, ew_plan **plan);

/* Returns the name of an input of `plan`. The name lasts as long as the plan. The result is `NULL`
 * if there is no such input, or if `plan` is `NULL`.
 *
 * - `index` counts the inputs from 0, in the order that they were added.
 * - `like` receives a dense host view with the input's dtype and shape. Its `buffer` is `NULL`, for
 *   you to set. `like` may be `NULL`. */
EW_API const char *ew_plan_input(const ew_plan *plan, int32_t index, ew_tensor *like);

/* Returns the name of an output of `plan`. The name lasts as long as the plan. The result is `NULL`
 * if there is no such output, or if `plan` is `NULL`.
 *
 * - `index` counts the outputs from 0, in the order that they were added.
 * - `like` receives a dense host view with the output's dtype and shape. Its `buffer` is `NULL`,
 *   for you to set. `like` may be `NULL`. */
EW_API const char *ew_plan_output(const ew_plan *plan, int32_t index, ew_tensor *like);

/* Prints the streams, tasks, events and memory of `plan`, which must be compiled. `file` is an open
 * file to write to. The text is for people to read. */
EW_API ew_status ew_plan_print(const ew_plan *plan, FILE *file);

/* The arena and the events for running a compiled plan. A runner serves one run at a time. For
 * concurrent runs, make a runner for each. */
typedef struct ew_runner ew_runner;

/* Makes a runner, with all the memory that its runs need.
 *
 * - `runtime` must be on the device that the plan was compiled for, or on the host if the plan is.
 *   No run uses more threads than this runtime has.
 * - `plan` must be compiled, and must outlast the runner.
 * - `*runner` receives the runner. Free it with `ew_runner_destroy`. */
EW_API ew_status ew_runner_create(const ew_runtime *runtime, const ew_plan *plan,
                                  ew_runner **runner);

/* Frees `runner`, which may be `NULL`. Its plan must still exist. */
EW_API void ew_runner_destroy(ew_runner *runner);

/* Runs the plan of `runner` once. It allocates nothing. If a launch fails, so does the run, and the
 * outputs may be partly written.
 *
 * - `runtime` must be on the runner's device. On a GPU or an NPU, the run is queued on its stream.
 * - `inputs` is an array with a tensor for each of the plan's inputs, in their order. It may be
 *   `NULL` if there are none.
 * - `outputs` is the same for the outputs, which you allocate. An output may overlap no input and
 *   no other output.
 *
 * Each tensor must be dense and on the runtime's device. It has the dtype and shape that
 * `ew_plan_input` or `ew_plan_output` gives. Its address may differ from run to run. On a device it
 * must be aligned to the device's vectors, which is 16 bytes on a GPU. */
EW_API ew_status ew_runner_run(const ew_runtime *runtime, ew_runner *runner,
                               const ew_tensor *inputs, const ew_tensor *outputs);

/* Runs a plan once, and writes the run's timeline. It works only on the host.
 *
 * - `runner`, `inputs` and `outputs` are as for `ew_runner_run`.
 * - `file` is an open file. It receives the timeline as Chrome's trace JSON, which Perfetto
 *   opens. */
EW_API ew_status ew_runner_trace(const ew_runtime *runtime, ew_runner *runner,
                                 const ew_tensor *inputs, const ew_tensor *outputs, FILE *file);

#ifdef __cplusplus
}
#endif
#endif
