/* A plan's three parts, each made from the one before:
 *
 *   program   the calls, as they were added          build.c
 *   launches  what they declared for one back end    declare.c
 *   schedule  streams, events and the arena          schedule.c, streams.c, arena.c; check.c
 *
 * compile.c makes the last two. Their records are all int64, so that a file holds them as tables
 * of numbers. */
#ifndef EW_PLAN_PLAN_H
#define EW_PLAN_PLAN_H

#include "edgewise/plan.h"
#include "ops/operator.h"

enum { EW_MAX_LANES = 64, EW_DEFAULT_LANES = 32, EW_FEWEST_TASKS = 3 };

typedef enum ew_holding { EW_HOLDS_INPUT, EW_HOLDS_CONSTANT, EW_HOLDS_RESULT } ew_holding;

/* The memory under a symbolic tensor, whose device index is its number. Each is written once. */
typedef struct ew_storage {
    ew_holding holds;
    int32_t port;     /* the input, or for a result the output, that it is; otherwise -1 */
    int64_t node;     /* that makes a result */
    void *memory;     /* a constant's allocation; its elements start at the first cache line */
    ew_tensor tensor; /* all of it */
} ew_storage;

typedef struct ew_port {
    char *name;
    ew_tensor tensor;
} ew_port;

/* A call. Its inputs are consecutive uses, and its results consecutive storages. */
typedef struct ew_node {
    const ew_operator *op;
    int64_t graph; /* or -1 */
    ew_attr attrs[EW_MAX_ATTRS];
    int32_t input_counts[EW_MAX_INPUTS];
    int64_t first_use, uses, first_result;
    uint32_t made; /* a bit for each output */
} ew_node;

typedef EW_LIST(ew_port) ew_ports;

typedef struct ew_program {
    EW_LIST(ew_storage) storages;
    EW_LIST(ew_tensor) uses;
    EW_LIST(ew_node) nodes;
    EW_LIST(ew_graph *) graphs;
    ew_ports inputs, outputs;
    EW_LIST(ew_operator *) stand_ins; /* see placeholder.c */
} ew_program;

/* A plan's buffers are its storages, and then its workspaces. */
typedef enum ew_arg_kind { EW_ARG_NONE, EW_ARG_BUFFER, EW_ARG_GRAPH, EW_ARG_VALUE } ew_arg_kind;

typedef struct ew_arg {
    int64_t kind;
    int64_t index;      /* of the buffer or graph */
    int64_t offset;     /* into the buffer or the data; for a graph, which array */
    int64_t begin, end; /* the bytes of the buffer that the launch may touch */
    int64_t writes;
} ew_arg;

/* Launches are numbered in an order that is itself a right one. */
typedef struct ew_plan_launch {
    int64_t node, kernel, blocks, scratch_bytes;
    int64_t key; /* of its attached stream, as a place in the keys; -1 for its main stream */
    int64_t tiling, tiling_bytes, first_arg, args;
    /* The earlier launches that it must follow: its predecessors, the one before it on its stream,
     * and if it is the first there, the last on each stream of whatever made the call's inputs. */
    int64_t first_need, needs;
} ew_plan_launch;

typedef struct ew_named_kernel {
    const ew_kernel *kernel;
    const ew_operator *owner; /* NULL for the back end's */
} ew_named_kernel;

typedef struct ew_launches {
    const ew_backend *backend; /* NULL until the plan is compiled */
    int32_t workers;
    EW_LIST(ew_plan_launch) all;
    EW_LIST(ew_arg) args;
    EW_LIST(ew_named_kernel) kernels;
    ew_numbers needs, workspace_bytes;
    ew_numbers keys; /* places of strings in the data */
    ew_bytes data;   /* and tilings and values */
} ew_launches;

typedef enum ew_task_kind { EW_TASK_LAUNCH, EW_TASK_RECORD, EW_TASK_WAIT } ew_task_kind;

typedef struct ew_task {
    int64_t kind, index; /* of the launch or the event */
} ew_task;

/* A lane is a sequence of launches. It is one stream, or several if it is longer than one may be.
 * Streams are listed lane by lane, and their tasks in the same order. */
typedef struct ew_stream {
    int64_t lane, tasks;
} ew_stream;

typedef struct ew_schedule {
    ew_plan_limits limits;
    int64_t lanes, events, arena_bytes;
    EW_LIST(ew_stream) streams;
    EW_LIST(ew_task) tasks;
    ew_numbers places; /* in the arena, by buffer; 0 for one that is elsewhere */
} ew_schedule;

struct ew_plan {
    ew_allocator allocator;
    ew_program program;
    ew_launches launches;
    ew_schedule schedule;
    int64_t compilations;
};

static inline int64_t ew_buffer_count(const ew_plan *plan) {
    return plan->program.storages.count + plan->launches.workspace_bytes.count;
}

/* NULL for a workspace. */
static inline const ew_storage *ew_storage_of(const ew_plan *plan, int64_t buffer) {
    return buffer < plan->program.storages.count ? &plan->program.storages.at[buffer] : NULL;
}

static inline int64_t ew_buffer_bytes(const ew_plan *plan, int64_t buffer) {
    const ew_storage *storage = ew_storage_of(plan, buffer);
    if (storage) return ew_tensor_bytes(&storage->tensor);
    return plan->launches.workspace_bytes.at[buffer - plan->program.storages.count];
}

static inline bool ew_buffer_is_writable(const ew_plan *plan, int64_t buffer) {
    return !ew_storage_of(plan, buffer) || ew_storage_of(plan, buffer)->holds == EW_HOLDS_RESULT;
}

static inline bool ew_buffer_is_in_arena(const ew_plan *plan, int64_t buffer) {
    const ew_storage *storage = ew_storage_of(plan, buffer);
    return !storage || (storage->holds == EW_HOLDS_RESULT && storage->port < 0);
}

static inline const ew_kernel *ew_kernel_of(const ew_plan *plan, const ew_plan_launch *launch) {
    return plan->launches.kernels.at[launch->kernel].kernel;
}

/* Launches that were cut for fewer would leave threads idle. A device has none to leave. */
static inline int32_t ew_workers_wanted(const ew_runtime *runtime) {
    return ew_runtime_device(runtime).kind == EW_DEVICE_CPU ? ew_runtime_threads(runtime) : 0;
}

/* ew_plan_add_graph, from an edge list. */
ew_status ew_plan_add_edges(const ew_runtime *runtime, ew_plan *plan, const ew_tensor *src,
                            const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                            const ew_graph **graph);

/* A node's call for `infer` and `declare`, which see host tensors that have no elements. */
typedef struct ew_node_call {
    ew_call call;
    ew_tensor outputs[EW_MAX_OUTPUTS];
    EW_LIST(ew_tensor) inputs; /* kept from one call to the next, for the caller to free */
} ew_node_call;
ew_status ew_call_of_node(const ew_plan *plan, const ew_node *node, ew_node_call *made);

/* A graph's arrays by number: for each side, its ends, and then each of two layouts' four. */
enum { EW_ARRAYS_PER_SIDE = 9, EW_PLAN_GRAPH_ARRAYS = 2 * EW_ARRAYS_PER_SIDE };
/* Where the plan's back end has one; NULL if it is not built. */
void *ew_graph_array_at(const ew_plan *plan, int64_t index, int64_t number);

/* Readies the graphs for a device, which then needs no event to use them on any stream. */
ew_status ew_plan_settle(const ew_runtime *runtime, const ew_plan *plan);

bool ew_is_placeholder(const ew_operator *op);

/* Each fills its part of `plan`, which must be empty. */
ew_status ew_plan_declare(const ew_runtime *runtime, ew_plan *plan);
ew_status ew_plan_schedule(ew_plan *plan);
void ew_launches_free(const ew_allocator *allocator, ew_launches *launches);
void ew_schedule_free(const ew_allocator *allocator, ew_schedule *schedule);

/* Proves a schedule right from the launches alone, trusting nothing of how it was made. */
ew_status ew_plan_check(const ew_plan *plan);

static inline ew_status ew_expect_compiled(const ew_plan *plan) {
    EW_REQUIRE(plan);
    return plan->launches.backend ? EW_OK
                                  : EW_FAIL(EW_ERROR_ARGUMENT, "plan must be compiled first");
}

/* "launch 3 (kernel K of call 1, NAME)". */
typedef struct ew_launch_text {
    char text[160];
} ew_launch_text;
ew_launch_text ew_launch_name(const ew_plan *plan, int64_t launch);

#endif
