/* Operators by name, and writing one of your own. docs/custom-operators.md is the walk-through.
 *
 * An operator does not run anything. It checks a call and gives its outputs' shapes (`infer`), and
 * then says which kernels to launch, on which streams (`declare`). The library runs those launches
 * at once (ew_invoke) or records them in a plan. The built-in operators are made the same way. */
#ifndef EDGEWISE_OPERATOR_H
#define EDGEWISE_OPERATOR_H

#include <stdbool.h>

#include "edgewise/base.h"
#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EW_MAX_ATTRS = 8, EW_MAX_INPUTS = 12, EW_MAX_OUTPUTS = 16, EW_MAX_ARGS = 64 };

typedef struct ew_operator ew_operator;
typedef struct ew_context ew_context;

typedef union ew_attr {
    int64_t i;
    double f;
    const struct ew_step *steps; /* a message's program, for "fused_message": see message.h */
} ew_attr;

/* One use of an operator. Absent inputs and unwanted outputs are NULL. */
typedef struct ew_call {
    const ew_operator *op;
    const ew_graph *graph;
    ew_attr attrs[EW_MAX_ATTRS];
    const ew_tensor *inputs[EW_MAX_INPUTS];
    const ew_tensor *outputs[EW_MAX_OUTPUTS];
    int32_t input_counts[EW_MAX_INPUTS]; /* a variadic input is an array of this many tensors */
} ew_call;

typedef struct ew_block {
    int32_t index, count;
    int32_t worker; /* no two blocks that run at once share it */
} ew_block;

/* A kernel for the host's processors. It is called once for each block, from any thread, with the
 * launch's tiling, an address for each argument, and scratch memory of the block's own. Blocks must
 * not wait for each other. To fail, return ew_fail(...): blocks not yet begun are then dropped. */
typedef ew_status ew_host_kernel(const void *tiling, void *const *args, ew_block block,
                                 void *scratch);

/* What not every device has. */
enum {
    EW_FEATURE_FLOAT64 = 1,
    EW_FEATURE_FLOAT16_ARITHMETIC = 2, /* at no less than float32's speed */
    EW_FEATURE_BFLOAT16_ARITHMETIC = 4,
    EW_FEATURE_FLOAT_ATOMICS = 8,
};

/* Either of `host` and `device_code` may be NULL. */
typedef struct ew_kernel {
    const char *name;
    ew_host_kernel *host;
    /* For CUDA and OpenCL, source text; for Ascend, a binary. Saved plans embed it. */
    const void *device_code;
    size_t device_code_bytes;
    uint32_t needs; /* features, without which a device refuses it */
} ew_kernel;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is in the order of reading. */
struct ew_operator {
    const char *name; /* yours has a prefix and a dot, as in "acme.blur" */
    bool on_graph;
    const char *attrs;                   /* a letter for each: 'i' or 'f' */
    const char *inputs[EW_MAX_INPUTS];   /* their names */
    const char *outputs[EW_MAX_OUTPUTS]; /* likewise; the required ones come first */
    int32_t required_outputs;
    /* Checks the attributes, dtypes and shapes, and sets the dtype, rank and shape of every output
     * that this call can have. The others keep rank 0. It may not read the tensors' elements. */
    ew_status (*infer)(const ew_call *call, ew_tensor *outputs);
    /* Adds the launches for a call that `infer` has passed. It may not read elements either. */
    ew_status (*declare)(ew_context *context, const ew_call *call);
    uint32_t optional_inputs, variadic_inputs; /* a bit for each */
    bool variadic_output;     /* the last output stands for as many as `infer` gives shapes to */
    const ew_kernel *kernels; /* all that it ever launches */
    int32_t kernel_count;
    /* Change it when the launches or their tilings change: saved plans then declare afresh. */
    int32_t version;

    /* Only the built-in operators have the rest, from which PyTorch's operators are made. */
    const char *attr_names[EW_MAX_ATTRS];
    uint32_t size_attrs;    /* a bit for each that is a count, which a tracer may keep symbolic */
    uint32_t saved_outputs; /* a bit for each that exists for the backward pass */
    bool inference_only;    /* it is for plans, and PyTorch has an operator of its own */
};

/* The operator, its strings and its kernels must last as long as the process. */
EW_API ew_status ew_operator_register(const ew_operator *op);

/* A built-in or registered operator; NULL for an unknown name. */
EW_API const ew_operator *ew_operator_find(const char *name);

/* Opens a shared library for good, and calls the function below, which the library defines. It need
 * not link edgewise, for it gets the copy that loads it. */
EW_API ew_status ew_operator_load(const char *path);
EW_API ew_status ew_register_operators(void);

/* Checks a call's inputs, and gives the dtype and shape of each output; rank 0 if there is none. */
EW_API ew_status ew_call_infer(const ew_call *call, ew_tensor outputs[EW_MAX_OUTPUTS]);

/* Runs a call now, into the outputs that the caller has allocated. */
EW_API ew_status ew_invoke(const ew_runtime *runtime, const ew_call *call);

/* For callbacks and kernels: sets this thread's message as printf would, and returns `status`. */
EW_API ew_status ew_fail(ew_status status, const char *format, ...);

/* Declaring. The first request that is refused fails the whole call before anything is launched,
 * with a message that names the operator, so `declare` needs no error handling of its own. */

/* A symbolic argument, which gets its address when the launch runs. All zeros gives NULL. */
typedef struct ew_ref {
    int32_t slot;
    bool read_only; /* outputs and workspace count as written unless this is set */
} ew_ref;

static inline ew_ref ew_read_only(ew_ref ref) {
    ref.read_only = true;
    return ref;
}

/* What a tiling may depend on, beside the call. */
typedef struct ew_capabilities {
    int32_t workers;      /* blocks that can run at once */
    int32_t vector_bytes; /* width of a vector register, or of a lane's widest load */
    ew_device_kind kind;
    uint32_t features;
    int32_t shared_bytes; /* on a device, the most scratch that a block may have */
} ew_capabilities;

EW_API ew_capabilities ew_context_capabilities(const ew_context *context);

/* The call's tensors, which kernels see as dense, row-major and apart from each other's outputs,
 * whatever the caller's strides. `item` is 0 but for a variadic input. Absent ones give NULL. */
EW_API ew_ref ew_context_input(ew_context *context, int32_t input, int32_t item);
EW_API ew_ref ew_context_output(ew_context *context, int32_t output);

/* An int32 array of the call's graph, as from ew_graph_ends and ew_graph_layout. */
typedef enum ew_graph_array {
    EW_GRAPH_OFFSETS = 0,
    EW_GRAPH_COLUMNS = 1,
    EW_GRAPH_EDGE_IDS = 2,
    EW_GRAPH_ENDS = 3,
} ew_graph_array;
EW_API ew_ref ew_context_graph(ew_context *context, ew_target side, ew_graph_array array);

/* Uninitialised memory, aligned to 64 bytes, for this call's launches. */
EW_API ew_ref ew_context_workspace(ew_context *context, int64_t bytes);

/* A read-only copy of `data`. */
EW_API ew_ref ew_context_value(ew_context *context, const void *data, size_t bytes);

/* A range of a tensor or of workspace. A launch that is given it touches nothing else of `whole`,
 * so launches on different parts need no order between them. */
EW_API ew_ref ew_context_part(ew_context *context, ew_ref whole, int64_t offset, int64_t bytes);

/* A stream beside the main one, or -1. It starts after the call's inputs are ready, and is joined
 * before its outputs are used. Within a plan, one key is one stream for every operator. A key may
 * not be empty, or begin with "ew.". */
enum { EW_MAIN_STREAM = 0 };
EW_API int32_t ew_context_attach(ew_context *context, const char *key);

typedef struct ew_launch {
    const ew_kernel *kernel;
    int32_t blocks;
    int64_t scratch_bytes; /* for each running block, aligned to 64 */
    const void *tiling;    /* plain data, with no address in it */
    size_t tiling_bytes;
    const ew_ref *args;
    int32_t arg_count;
    int32_t stream;       /* the launches of one stream run in the order that they were added */
    const int32_t *after; /* tokens of earlier launches, none twice, that must end before it */
    int32_t after_count;
} ew_launch;

/* Copies the launch and all that it points to. Returns its token, counted from 0, or -1. A call
 * needs a launch on the main stream, unless its outputs are empty and it has no launch at all. */
EW_API int32_t ew_context_add(ew_context *context, const ew_launch *launch);

#ifdef __cplusplus
}
#endif
#endif
