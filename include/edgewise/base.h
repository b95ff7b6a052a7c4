/* Statuses, tensors and runtimes. These conventions hold for the functions of every header.
 *
 * - **Runtimes.** A *runtime* says where and how a call runs. Wherever `runtime` is a
 *   `const ew_runtime *`, it may be `NULL`. That means the best kernels for the processor, on all
 *   its cores, with the library's own threads and `malloc`.
 * - **Statuses.** A call that can fail returns an `ew_status`. After a failure, `ew_last_error`
 *   says what went wrong. The call has written no output and holds no memory, unless a kernel or a
 *   device failed part way. Nothing aborts on bad input.
 * - **Pointers.** A pointer may be `NULL` only where its description says so.
 * - **Tensors.** An `ew_tensor` is a view of memory. Shapes are written as `[edges, heads]`, and
 *   `...` stands for any further dimensions, or for none. A *row* is all that lies at one index of
 *   the first dimension. A tensor is *dense* if it is row-major, has no gaps, and is aligned to its
 *   elements. The *host* is the CPU, with its memory.
 * - **Ownership.** A graph, plan, runner or runtime that a call makes is yours. Free it with its
 *   `_destroy` function. A tensor that a call *allocates* is yours too. Free it with
 *   `ew_tensor_release` and the same runtime. Returned strings belong to the library.
 * - **Lifetimes.** An argument is copied, or is used only until the call's work is done. The
 *   exceptions say so.
 * - **Threads.** Any call may come from any thread. Threads may share a graph. They may share a
 *   runtime or a plan while none of them changes it.
 * - **Structs.** Fill a struct by field name and leave the rest zero, for a release may add
 *   fields. */
#ifndef EDGEWISE_BASE_H
#define EDGEWISE_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `EW_API` marks a function that a shared library exports. */
#if defined(__GNUC__) && !defined(EW_API)
#define EW_API __attribute__((visibility("default")))
#elif !defined(EW_API)
#define EW_API
#endif

/* What a call returns: `EW_OK`, or the kind of failure. */
typedef enum ew_status {
    EW_OK = 0,
    EW_ERROR_ARGUMENT = 1,    /* a missing argument, or a value that makes no sense */
    EW_ERROR_DTYPE = 2,       /* an element type that the call does not take */
    EW_ERROR_SHAPE = 3,       /* shapes that do not fit each other or the graph */
    EW_ERROR_INDEX = 4,       /* a node id, edge id or index out of range */
    EW_ERROR_LIMIT = 5,       /* a size past a documented limit */
    EW_ERROR_MEMORY = 6,      /* the allocator returned NULL */
    EW_ERROR_UNSUPPORTED = 7, /* a device, instruction set, library or operator not there */
    EW_ERROR_FILE = 8,        /* a file that cannot be opened, read or written */
    EW_ERROR_FORMAT = 9,      /* a file that is damaged, of another kind, or from a newer release */
    EW_ERROR_DEVICE = 10, /* a driver or its compiler failed; what was queued may write outputs */
} ew_status;

/* Returns the message of this thread's latest failed call. It names the argument at fault, if there
 * is one. The string is empty before the thread's first failure, and is valid until its next. */
EW_API const char *ew_last_error(void);

/* Returns the version of the library that is running, as `"major.minor.patch"`. */
EW_API const char *ew_version(void);

/* The most nodes on one side of a graph, edges in a graph, rows in a tensor, or elements in one
 * row. Products of these counts may be larger. */
#define EW_MAX_COUNT INT32_MAX

/* The most dimensions that a tensor may have. */
#define EW_MAX_RANK 8

/* The type of a tensor's elements. The first four are the *floating* dtypes, which features have.
 * The last two are for ids and indices. */
typedef enum ew_dtype {
    EW_FLOAT32 = 0,
    EW_FLOAT64 = 1,
    EW_FLOAT16 = 2,
    EW_BFLOAT16 = 3,
    EW_INT32 = 4,
    EW_INT64 = 5,
} ew_dtype;

/* The kinds of device that a tensor can be on. */
typedef enum ew_device_kind {
    EW_DEVICE_CPU = 0,
    EW_DEVICE_PLAN = 1, /* a plan's symbolic tensor: see `plan.h` */
    EW_DEVICE_CUDA = 2, /* this and the rest are GPUs and NPUs: see `device.h` */
    EW_DEVICE_OPENCL = 3,
    EW_DEVICE_ASCEND = 4,
} ew_device_kind;

/* One device. `index` counts the devices of its `kind` from 0, and is ignored for the CPU. A struct
 * of zeros is the CPU. */
typedef struct ew_device {
    ew_device_kind kind;
    int32_t index;
} ew_device;

/* A view of memory. The view does not own that memory. Any strides and any alignment are accepted,
 * unless a function asks for a dense tensor. */
typedef struct ew_tensor {
    ew_device device;
    void *buffer;   /* on the CPU, an address; may be `NULL` when there are no elements */
    int64_t offset; /* bytes from the buffer's start to element `[0, ..., 0]` */
    ew_dtype dtype;
    int32_t rank; /* the number of dimensions, from 1 to `EW_MAX_RANK` */
    int64_t shape[EW_MAX_RANK];
    int64_t strides[EW_MAX_RANK]; /* in elements */
} ew_tensor;

/* Returns a row-major view of host memory. It checks nothing: a bad rank or shape is reported by
 * the call that uses the view.
 *
 * - `data` is the address of the first element. The memory stays yours. It may be `NULL` if there
 *   are no elements.
 * - `dtype` is the type of the elements.
 * - `rank` is the number of dimensions.
 * - `shape` is an array of `rank` sizes. */
EW_API ew_tensor ew_tensor_view(void *data, ew_dtype dtype, int32_t rank, const int64_t *shape);

/* Your own source of host memory. It must outlast all that was made with it.
 *
 * - `allocate` returns `bytes` of memory, aligned as `malloc` aligns it. It returns `NULL` if it
 *   cannot.
 * - `release` frees `memory`, which `allocate` returned.
 * - `user` is passed to both functions. Both may be called from any thread. */
typedef struct ew_allocator {
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    void *user;
} ew_allocator;

/* Your own thread pool.
 *
 * - `run` calls `work(argument)` once on each of one or more threads. It returns when all those
 *   calls have finished. `threads` is the best number of threads, but any number will do. No call
 *   of `work` ever waits for another to start.
 * - `user` is passed to `run`. */
typedef struct ew_launcher {
    void (*run)(void *user, int32_t threads, void (*work)(void *argument), void *argument);
    void *user;
} ew_launcher;

/* Where and how calls run. A runtime holds a back end, a thread count, a launcher and an allocator.
 * A *back end* is a set of kernels, for one instruction set or one device. On a device, a runtime
 * also holds a stream and a device allocator: see `device.h`. */
typedef struct ew_runtime ew_runtime;

/* Makes a runtime with the defaults, which are those of a `NULL` runtime. `*runtime` receives it.
 * Free it with `ew_runtime_destroy`. */
EW_API ew_status ew_runtime_create(ew_runtime **runtime);

/* Frees `runtime`, which may be `NULL`. Graphs and plans that were made with it stay valid. */
EW_API void ew_runtime_destroy(ew_runtime *runtime);

/* Chooses the back end of `runtime`. One that is not available gives `EW_ERROR_UNSUPPORTED`. `name`
 * is one of these:
 *
 * - `"cpu"` is the default. It is the best instruction set that the processor has, or the one that
 *   the environment variable `EDGEWISE_ISA` names, such as `avx2`.
 * - `"cpu:avx512"`, `"cpu:avx2"`, `"cpu:neon"` and `"cpu:portable"` are each one instruction set.
 * - `"reference"` is plain loops in double precision.
 * - `"cuda:0"`, `"opencl:0"` and `"ascend:0"` are devices. The number is the device's index. */
EW_API ew_status ew_runtime_set_backend(ew_runtime *runtime, const char *name);

/* Sets the most threads that a call with `runtime` uses. If `threads` is 0, which is the default,
 * there is one for each processor that this process may use. No more than 256 are used. Results do
 * not depend on the count. */
EW_API ew_status ew_runtime_set_threads(ew_runtime *runtime, int32_t threads);

/* Makes `runtime` run its parallel work on your thread pool. `launcher` is copied. `NULL` restores
 * the library's own threads. */
EW_API ew_status ew_runtime_set_launcher(ew_runtime *runtime, const ew_launcher *launcher);

/* Makes `runtime` take its host memory from your allocator. `allocator` is copied. `NULL` restores
 * `malloc`. Release the tensors that the runtime has allocated before you change its allocator. */
EW_API ew_status ew_runtime_set_allocator(ew_runtime *runtime, const ew_allocator *allocator);

/* Lists the host's back ends that this processor can run, best first. Returns the name of number
 * `index`, counted from 0, or `NULL` past the last. `ew_runtime_set_backend` takes these names. */
EW_API const char *ew_backend_name(int32_t index);

/* Frees a tensor that the library allocated, and fills the view with zeros. `runtime` must be the
 * one that allocated it. If `tensor` is `NULL` or has been released already, nothing happens. */
EW_API void ew_tensor_release(const ew_runtime *runtime, ew_tensor *tensor);

/* Frees the host memory that the library has kept for reuse. Unless you give it an allocator, the
 * library keeps large blocks that were released, for later calls.
 *
 * The environment variable `EDGEWISE_REUSE_MB` sets the most that is kept, in MiB. The default is 1
 * GiB or a sixteenth of physical memory, whichever is less. */
EW_API void ew_empty_cache(void);

#ifdef __cplusplus
}
#endif
#endif
