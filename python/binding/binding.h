/* edgewise._C: the library for Python, on the stable ABI.
 *
 * It does not link PyTorch. Tensors are read through their Python attributes and outputs made by
 * their methods, which costs well under a microsecond a tensor and works with every release. */
#ifndef EW_BINDING_H
#define EW_BINDING_H

#include <Python.h>

#include "edgewise/plan.h"
#include "ops/operator.h"

typedef PyObject *ew_py_function(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* errors.c */
bool ew_py_arity(const char *name, Py_ssize_t count, Py_ssize_t expected);
/* Raises the exception for a failed status, and returns NULL. */
PyObject *ew_py_raise(ew_status status);

/* None, or the same. */
PyObject *ew_py_outcome(ew_status status);
/* The text of a bytes object with no NUL in it. */
const char *ew_py_path(PyObject *bytes);

PyObject *ew_py_last_error(void);

/* A FILE whose text becomes a str; or NULL, if it is not `wanted`. */
typedef struct ew_py_page {
    char *text;
    size_t length;
    FILE *file;
} ew_py_page;
bool ew_py_open_page(ew_py_page *page);
PyObject *ew_py_close_page(ew_py_page *page, bool wanted);

/* tensors.c */
bool ew_py_import_torch(void);

/* As the first three of `Route`, in python/edgewise/ops/_routes.py. */
enum {
    EW_PY_FAILED = -1,
    EW_PY_DIRECT,   /* ordinary tensors, and nothing is watching */
    EW_PY_AUTOGRAD, /* the same, but a derivative is wanted */
    EW_PY_OTHER,    /* another device, a subclass, a tracer, or not a tensor at all */
};
int ew_py_route_of(PyObject *const *tensors, Py_ssize_t count, bool on_device);

/* A view of a CPU tensor. Without `with_data`, the dtype and shape of a tensor on any device. */
bool ew_py_view(const char *name, PyObject *tensor, bool with_data, ew_tensor *view);

/* From (shape, dtype). */
bool ew_py_read_spec(const char *name, PyObject *spec, ew_tensor *view);

/* A view of a tensor that is on `device`. Only for the CPU is that checked. */
bool ew_py_view_on(const char *name, PyObject *tensor, ew_device device, ew_tensor *view);

/* For its dtype, shape and strides: the elements may be on any device. */
bool ew_py_view_anywhere(const char *name, PyObject *tensor, ew_tensor *view);

/* A new tensor on the device of `like`, with the dtype and shape of `view`, which then views it. */
PyObject *ew_py_allocate(PyObject *like, const ew_tensor *like_view, ew_tensor *view);
ew_py_function ew_py_use_outputs, ew_py_outruns_blas, ew_py_blank, ew_py_empty_cache;

/* threads.c */
typedef struct ew_py_section {
    ew_runtime runtime;
    PyThreadState *released;
} ew_py_section;

/* Around a library call. Unless it is `tiny`, it gets PyTorch's threads and lets go of the GIL. */
bool ew_py_enter(ew_py_section *section, bool tiny);
void ew_py_leave(ew_py_section *section);
ew_py_function ew_py_use_threads, ew_py_use_blas, ew_py_set_backend, ew_py_backends;

/* devices.c. On the CPU, all but `graph` is zeros. */
typedef struct ew_py_place {
    PyObject *graph, *owner;
    const ew_backend *backend;
    ew_device device;
} ew_py_place;
bool ew_py_read_place(PyObject *given, ew_py_place *place);
bool ew_py_enter_at(ew_py_section *section, const ew_py_place *place, bool tiny);
ew_py_function ew_py_device_open, ew_py_device_call, ew_py_devices, ew_py_device_print,
    ew_py_device_check;

/* graphs.c */
#define EW_PY_GRAPH "edgewise.graph"
static inline const ew_graph *ew_py_graph(PyObject *handle) {
    return PyCapsule_GetPointer(handle, EW_PY_GRAPH);
}
ew_py_function ew_py_graph_create, ew_py_graph_trust, ew_py_graph_from_csr, ew_py_graph_borrow,
    ew_py_graph_batch, ew_py_graph_unbatch, ew_py_graph_call;

/* operators.c */
const ew_operator *ew_py_operator_of(PyObject *capsule);
bool ew_py_read_attrs(PyObject *tuple, ew_call *call);
ew_py_function ew_py_operator, ew_py_route, ew_py_run, ew_py_message_gradient;

/* calls.c. With a `plan`, tensors are its symbolic ones. */
typedef struct ew_py_call {
    ew_call call;
    ew_tensor *tensors[EW_MAX_INPUTS];
} ew_py_call;

/* It must be freed even if reading fails. */
bool ew_py_read_call(PyObject *op, PyObject *attrs, PyObject *inputs, ew_plan *plan,
                     ew_device device, ew_py_call *c);
void ew_py_free_call(ew_py_call *c);
bool ew_py_read_symbol(const char *name, PyObject *object, ew_plan *plan, ew_tensor *view);
/* (shape, the dtype's name), or None for rank 0. */
PyObject *ew_py_spec(const ew_tensor *tensor);
ew_py_function ew_py_invoke, ew_py_describe, ew_py_infer, ew_py_load_operators;

/* plans.c */
ew_py_function ew_py_plan_open, ew_py_plan_add_tensor, ew_py_plan_add_graph, ew_py_plan_add_call,
    ew_py_plan_add_output, ew_py_plan_compile, ew_py_plan_save, ew_py_plan_ports, ew_py_plan_print,
    ew_py_runner_create, ew_py_runner_run;

/* graphs.c again: these two take over a graph, or an allocated list that may be NULL. */
PyObject *ew_py_wrap_graph(ew_graph *graph);
PyObject *ew_py_wrap_list(int32_t *ids, int64_t count);

/* arrays.c */
typedef struct ew_py_array {
    void *data; /* NULL for None */
    int64_t rows, row_bytes;
} ew_py_array;

/* Reads one argument for each letter of `kinds`: 4 and 8 for integers of that size, i for those of
 * any, d for float64, and r for rows of anything. A ? before a letter says that it may be None, and
 * then a ! that it is written. */
bool ew_py_read_arrays(PyObject *const *args, const char *kinds, ew_py_array *arrays);
PyObject *ew_py_misfit(const char *name);

/* sampling.c, partitions.c and spatial.c */
#define EW_PY_ENTRY(name)                                                                          \
    { #name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL }
extern PyMethodDef ew_py_sampling_functions[], ew_py_partition_functions[],
    ew_py_spatial_functions[];

#endif
