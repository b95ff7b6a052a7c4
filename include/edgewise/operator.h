/* Calling operators by name, and writing one of your own. `docs/custom-operators.md` is the
 * walk-through, and `docs/plans.md` lists the built-in operators.
 *
 * A *call* is one use of an operator. It has input tensors, output tensors and *attributes*, which
 * are plain numbers. A *kernel* is a function that does the work. A *launch* is one run of a
 * kernel, and is cut into *blocks* that may run side by side. A launch's *tiling* is a plain struct
 * that tells the kernel its sizes and its division of the work. A *stream* runs its launches in
 * order.
 *
 * An operator does not run anything itself. Its `infer` function checks a call and gives the
 * outputs' shapes. Its `declare` function then says which kernels to launch, on which streams. The
 * library runs those launches at once, in `ew_invoke`, or records them in a plan. The built-in
 * operators are made in the same way.
 *
 * `declare` makes its requests through the `ew_context_` functions. The first request that is
 * refused fails the whole call before anything is launched, with a message that names the operator.
 * So `declare` needs no error handling of its own. */
#ifndef EDGEWISE_OPERATOR_H
#define EDGEWISE_OPERATOR_H

#include <stdbool.h>

#include "edgewise/base.h"
#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most attributes, inputs and outputs that an operator may have, and the most arguments that a
 * launch may have. */
enum { EW_MAX_ATTRS = 8, EW_MAX_INPUTS = 12, EW_MAX_OUTPUTS = 16, EW_MAX_ARGS = 64 };

/* An operator, built in or your own. Its fields are described at `struct ew_operator`. */
typedef struct ew_operator ew_operator;

/* What collects the launches of one call. The library passes it to `declare`, and it is valid until
 * `declare` returns. */
typedef struct ew_context ew_context;

/* The value of one attribute. The operator's `attrs` says which member holds it. */
typedef union ew_attr {
    int64_t i;                   /* an integer or an enumerator */
    double f;                    /* a floating-point number */
    const struct ew_step *steps; /* the program of `"fused_message"`: see `message.h` */
} ew_attr;

/* One use of an operator. Attributes, inputs and outputs are in the operator's order.
 *
 * - `op` is the operator.
 * - `graph` is the graph to work on. It may be `NULL` unless the operator's `on_graph` is set.
 * - `attrs` are the attributes.
 * - `inputs` are the input tensors. An absent one is `NULL`.
 * - `outputs` are the tensors to write. An unwanted one is `NULL`.
 * - `input_counts` is for *variadic* inputs, which are arrays of tensors. If input `i` is one,
 *   `inputs[i]` points to `input_counts[i]` tensors. */
typedef struct ew_call {
    const ew_operator *op;
    const ew_graph *graph;
    ew_attr attrs[EW_MAX_ATTRS];
    const ew_tensor *inputs[EW_MAX_INPUTS];
    const ew_tensor *outputs[EW_MAX_OUTPUTS];
    int32_t input_counts[EW_MAX_INPUTS];
} ew_call;

/* The block of a launch that a host kernel is to do. It is number `index` of `count` blocks,
 * counted from 0. `worker` numbers the thread that runs it. No two blocks that run at once share a
 * `worker`. */
typedef struct ew_block {
    int32_t index, count;
    int32_t worker; /* no two blocks that run at once share it */
} ew_block;

/* A kernel for the host's processors. It is called once for each block, from any thread. Blocks
 * must not wait for each other.
 *
 * - `tiling` is the launch's tiling.
 * - `args` has an address for each of the launch's arguments.
 * - `block` says which block to do.
 * - `scratch` is the launch's `scratch_bytes` of uninitialised memory, for this block alone.
 *
 * It returns `EW_OK`, or `ew_fail(...)` to fail the call. Blocks that have not begun are then
 * dropped. */
typedef ew_status ew_host_kernel(const void *tiling, void *const *args, ew_block block,
                                 void *scratch);

/* Features that not every device has. They are the bits of a kernel's `needs` and of a device's
 * `features`. */
enum {
    EW_FEATURE_FLOAT64 = 1,
    EW_FEATURE_FLOAT16_ARITHMETIC = 2, /* at no less than float32's speed */
    EW_FEATURE_BFLOAT16_ARITHMETIC = 4,
    EW_FEATURE_FLOAT_ATOMICS = 8,
};

/* A kernel, with its code for the host, for a device or for both.
 *
 * - `name` is made of letters, digits, dots and underscores. It must differ from those of the
 *   operator's other kernels, for saved plans find kernels by name.
 * - `host` is the function for the host. If it is `NULL`, the kernel cannot run there.
 * - `device_code` is source text for CUDA and OpenCL, or a binary for Ascend. Saved plans embed it.
 *   If it is `NULL`, the kernel cannot run on a device.
 * - `device_code_bytes` is the size of that code, or 0 if there is none.
 * - `needs` has the `EW_FEATURE_` bits that the code uses. A device that lacks one refuses the
 *   kernel. */
typedef struct ew_kernel {
    const char *name;
    ew_host_kernel *host;
    const void *device_code;
    size_t device_code_bytes;
    uint32_t needs;
} ew_kernel;

/* The definition of an operator.
 *
 * - `name` is made of letters, digits, dots and underscores. Yours must have a prefix and a dot, as
 *   in `"acme.blur"`. The prefix `ew` is reserved.
 * - `on_graph` says whether a call needs a graph.
 * - `attrs` has a letter for each attribute: `i` for an integer, or `f` for a floating-point
 *   number. `NULL` means that there are none.
 * - `inputs` and `outputs` are the tensors' names. There is at least one output.
 * - `required_outputs` is the number of outputs that every call has. They come first.
 * - `infer` checks the attributes, dtypes and shapes of `call`. In `outputs`, it sets the dtype,
 *   rank and shape of every output that this call can have. The others keep rank 0. It returns
 *   `EW_OK`, or `ew_fail(...)` to refuse the call.
 * - `declare` adds to `context` the launches for a call that `infer` has passed. Neither function
 *   may read the tensors' elements.
 * - `optional_inputs` has bit `i` set if input `i` may be absent.
 * - `variadic_inputs` has bit `i` set if input `i` is an array of tensors.
 * - If `variadic_output` is set, the last output stands for as many as `infer` gives shapes to.
 * - `kernels` is an array of all the `kernel_count` kernels that the operator ever launches. Yours
 *   needs at least one.
 * - `version` is a number to change whenever the launches or their tilings change. Saved plans then
 *   declare the operator afresh.
 *
 * Only the built-in operators have the remaining fields. PyTorch's operators are made from them.
 *
 * - `attr_names` are the attributes' names.
 * - `size_attrs` has a bit for each attribute that is a count, which a tracer may keep symbolic.
 * - `saved_outputs` has a bit for each output that exists for the backward pass.
 * - `inference_only` says that the operator is for plans, and that PyTorch has one of its own. */
struct ew_operator { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order of reading */
    const char *name;
    bool on_graph;
    const char *attrs;
    const char *inputs[EW_MAX_INPUTS];
    const char *outputs[EW_MAX_OUTPUTS];
    int32_t required_outputs;
    ew_status (*infer)(const ew_call *call, ew_tensor *outputs);
    ew_status (*declare)(ew_context *context, const ew_call *call);
    uint32_t optional_inputs, variadic_inputs;
    bool variadic_output;
    const ew_kernel *kernels;
    int32_t kernel_count;
    int32_t version;

    const char *attr_names[EW_MAX_ATTRS];
    uint32_t size_attrs;
    uint32_t saved_outputs;
    bool inference_only;
};

/* Checks your operator and registers it, so that `ew_operator_find` and plans know it. `op` is not
 * copied. It must last as long as the process, and so must its strings and its kernels. Registering
 * it again does nothing. Registering another operator under the same name is an error. */
EW_API ew_status ew_operator_register(const ew_operator *op);

/* Returns the built-in or registered operator called `name`. It lasts as long as the process. The
 * result is `NULL` if `name` is unknown or `NULL`. */
EW_API const ew_operator *ew_operator_find(const char *name);

/* Opens a shared library of operators, and calls its `ew_register_operators`. The library is never
 * closed. It need not link edgewise, for it gets the copy that loads it.
 *
 * `path` is passed to `dlopen`. So write `"./libmine.so"` for a file in the working directory. */
EW_API ew_status ew_operator_load(const char *path);

/* The function that you define in a shared library of operators. edgewise itself does not define
 * it. It should call `ew_operator_register` for each operator. `ew_operator_load` calls it, and
 * returns its status. */
EW_API ew_status ew_register_operators(void);

/* Checks a call's attributes and inputs, and says what outputs to allocate. It runs nothing.
 *
 * - `call` is the call. Its `outputs` need not be set.
 * - `outputs` is your array of `EW_MAX_OUTPUTS` tensors. Each receives the dtype, rank and shape of
 *   that output, or rank 0 if the call has no such output. Do not use their other fields. A call
 *   that fails may have written to the array. */
EW_API ew_status ew_call_infer(const ew_call *call, ew_tensor outputs[EW_MAX_OUTPUTS]);

/* Runs `call` now. You allocate its outputs, with the dtypes and shapes that `ew_call_infer` gives.
 * Every tensor must be on the runtime's device. An output may have any strides that keep its
 * elements apart. It may overlap an input, but not another output. */
EW_API ew_status ew_invoke(const ew_runtime *runtime, const ew_call *call);

/* Reports a failure from a callback or a kernel. It sets the message that `ew_last_error` gives on
 * this thread, and returns `status`. `format` and the arguments after it are as for `printf`. */
EW_API ew_status ew_fail(ew_status status, const char *format, ...);

/* A symbolic argument of a launch, which gets its address when the launch runs. The `ew_context_`
 * functions return these, and they are valid for that context only. A struct of zeros gives the
 * kernel `NULL`.
 *
 * - `slot` is the context's number for the memory.
 * - `read_only` says that the launch only reads it. Outputs and workspace count as written unless
 *   this is set. */
typedef struct ew_ref {
    int32_t slot;
    bool read_only;
} ew_ref;

/* Returns `ref`, marked as only read. Launches that only read the same memory need no order between
 * them. */
static inline ew_ref ew_read_only(ew_ref ref) {
    ref.read_only = true;
    return ref;
}

/* What the host or a device can do. A tiling may depend on this, as well as on the call. */
typedef struct ew_capabilities {
    int32_t workers;      /* the number of blocks that can run at once */
    int32_t vector_bytes; /* the width of a vector register, or of a GPU lane's widest load */
    ew_device_kind kind;  /* the kind of device that the launches are for */
    uint32_t features;    /* `EW_FEATURE_` bits; the host has them all */
    int32_t shared_bytes; /* on a device, the most scratch that a block may have */
} ew_capabilities;

/* Returns the capabilities of the host or the device that `context` collects launches for. */
EW_API ew_capabilities ew_context_capabilities(const ew_context *context);

/* Returns a read-only argument for an input of the call that `context` is for. The kernel sees a
 * dense tensor, whatever strides the caller gave. For an absent input it sees `NULL`.
 *
 * - `input` is the input's place among the operator's inputs.
 * - `item` is the tensor's place within a variadic input. It is 0 for any other input. */
EW_API ew_ref ew_context_input(ew_context *context, int32_t input, int32_t item);

/* Returns an argument for an output of the call that `context` is for. `output` is its place among
 * the operator's outputs. The kernel sees a dense tensor that overlaps no input, whatever the
 * caller gave. For an unwanted output it sees `NULL`. */
EW_API ew_ref ew_context_output(ew_context *context, int32_t output);

/* The arrays of a graph that a kernel can read. All are int32. The first three are a side's layout,
 * as from `ew_graph_layout`. The last is as from `ew_graph_ends`. */
typedef enum ew_graph_array {
    EW_GRAPH_OFFSETS = 0,  /* `[nodes + 1]`: where each node's edges start */
    EW_GRAPH_COLUMNS = 1,  /* `[edges]`: the other end of the edge at each position */
    EW_GRAPH_EDGE_IDS = 2, /* `[edges]`: the id of the edge at each position */
    EW_GRAPH_ENDS = 3,     /* `[edges]`: each edge's node on the side, by edge id */
} ew_graph_array;

/* Returns an argument for an array of the graph of the call that `context` is for. The operator
 * must have `on_graph` set. Kernels must not write to the array.
 *
 * - `side` is `EW_SRC` or `EW_DST`.
 * - `array` says which of that side's arrays to give. */
EW_API ew_ref ew_context_graph(ew_context *context, ew_target side, ew_graph_array array);

/* Returns an argument for *workspace*: `bytes` of uninitialised memory, aligned to 64 bytes. It
 * serves the launches that are added to `context`, and the library frees it. */
EW_API ew_ref ew_context_workspace(ew_context *context, int64_t bytes);

/* Copies `bytes` from the host address `data` into `context`, and returns a read-only argument for
 * the copy. `data` may be `NULL` if `bytes` is 0. On a device, each `ew_invoke` uploads the copy,
 * so put single numbers in the tiling instead. */
EW_API ew_ref ew_context_value(ew_context *context, const void *data, size_t bytes);

/* Returns an argument for a range of a tensor or of workspace. A launch that is given it must touch
 * nothing else of `whole`. So launches on parts that do not overlap need no order between them.
 *
 * - `whole` is an input, an output or workspace from `context`, or a part of one. If it is
 *   read-only, so is the result.
 * - `offset` is the start of the range within `whole`, in bytes.
 * - `bytes` is the length of the range. */
EW_API ew_ref ew_context_part(ew_context *context, ew_ref whole, int64_t offset, int64_t bytes);

/* The stream that every call has. A launch goes on it unless it names another. */
enum { EW_MAIN_STREAM = 0 };

/* Asks `context` for a stream beside the main one. Returns its number, for a launch's `stream`, or
 * -1 if the request is refused. The stream starts after the call's inputs are ready. It is joined
 * before the call's outputs are used.
 *
 * `key` names the stream, and the same key gives the same stream again. Within a plan, that holds
 * across all operators. A key may not be empty, or begin with `"ew."`. */
EW_API int32_t ew_context_attach(ew_context *context, const char *key);

/* One run of a kernel.
 *
 * - `kernel` points to one of the operator's `kernels`.
 * - `blocks` is the number of blocks, from 1 to 2³⁰.
 * - `scratch_bytes` is the scratch memory that each running block gets. It is aligned to 64 bytes.
 *   On a GPU it is shared memory.
 * - `tiling` points to `tiling_bytes` of plain data, with no address in it. It may be `NULL` if
 *   that size is 0.
 * - `args` is an array of `arg_count` arguments, at most `EW_MAX_ARGS`. It may be `NULL` if there
 *   are none. On a GPU, a launch needs a tiling and at least one argument.
 * - `stream` is `EW_MAIN_STREAM`, or a number from `ew_context_attach`. The launches of one stream
 *   run in the order that they were added.
 * - `after` is an array of `after_count` tokens from `ew_context_add`. Those launches must end
 *   before this one starts. No token may appear twice. It may be `NULL` if there are none. */
typedef struct ew_launch {
    const ew_kernel *kernel;
    int32_t blocks;
    int64_t scratch_bytes;
    const void *tiling;
    size_t tiling_bytes;
    const ew_ref *args;
    int32_t arg_count;
    int32_t stream;
    const int32_t *after;
    int32_t after_count;
} ew_launch;

/* Adds a launch to `context`. It copies `launch`, with its tiling, its arguments and its tokens.
 * Returns the launch's *token*, which a later launch can list in `after`. Tokens count from 0. The
 * result is -1 if the launch is refused.
 *
 * A call needs a launch on the main stream. The exception is a call that has only empty outputs and
 * no launch at all. */
EW_API int32_t ew_context_add(ew_context *context, const ew_launch *launch);

#ifdef __cplusplus
}
#endif
#endif
