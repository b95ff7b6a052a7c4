/* All that the binding knows of PyTorch's tensors. */
#include "binding.h"

/* Looked up once, and kept for the life of the process. */
static struct {
    PyObject *tensor, *parameter, *dtypes[EW_DTYPES], *dtype_keywords[EW_DTYPES];
    PyObject *empty_like, *is_grad_enabled, *dispatch_modes, *function_modes, *tracing_state,
        *transforms_active;
    PyObject *forward_ad, *current_level, *tangents_enabled, *pre_dispatch_modes;
    PyObject *is_cpu, *requires_grad, *dtype, *shape; /* attribute names */
    PyObject *stride, *data_ptr, *is_neg, *new_empty; /* unbound methods */
} torch;

static bool fetch(PyObject **into, const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    *into = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *into != NULL;
}

static bool intern(PyObject **into, const char *name) {
    *into = PyUnicode_InternFromString(name);
    return *into != NULL;
}

static bool method(PyObject **into, const char *name) {
    *into = PyObject_GetAttrString(torch.tensor, name);
    return *into != NULL;
}

bool ew_py_import_torch(void) {
    for (int d = 0; d < EW_DTYPES; d++) {
        if (!fetch(&torch.dtypes[d], "torch", ew_dtype_name((ew_dtype)d))) return false;
        torch.dtype_keywords[d] = Py_BuildValue("{sO}", "dtype", torch.dtypes[d]);
        if (!torch.dtype_keywords[d]) return false;
    }
    return fetch(&torch.tensor, "torch", "Tensor") &&
           fetch(&torch.parameter, "torch.nn", "Parameter") &&
           fetch(&torch.empty_like, "torch", "empty_like") &&
           fetch(&torch.is_grad_enabled, "torch", "is_grad_enabled") &&
           fetch(&torch.dispatch_modes, "torch._C", "_len_torch_dispatch_stack") &&
           fetch(&torch.function_modes, "torch._C", "_is_torch_function_mode_enabled") &&
           fetch(&torch.pre_dispatch_modes, "torch._ops",
                 "_len_torch_dispatch_stack_pre_dispatch") &&
           fetch(&torch.tangents_enabled, "torch._C", "_is_fwd_grad_enabled") &&
           fetch(&torch.tracing_state, "torch._C", "_is_tracing") &&
           fetch(&torch.transforms_active, "torch._C", "_are_functorch_transforms_active") &&
           fetch(&torch.forward_ad, "torch.autograd", "forward_ad") &&
           intern(&torch.current_level, "_current_level") && intern(&torch.is_cpu, "is_cpu") &&
           intern(&torch.requires_grad, "requires_grad") && intern(&torch.dtype, "dtype") &&
           intern(&torch.shape, "shape") && method(&torch.stride, "stride") &&
           method(&torch.data_ptr, "data_ptr") && method(&torch.is_neg, "is_neg") &&
           method(&torch.new_empty, "new_empty");
}

/* These two take over a new reference, or pass a failure on as -1. */
static int truth(PyObject *object) {
    if (!object) return -1;
    int result = PyObject_IsTrue(object);
    Py_DECREF(object);
    return result;
}

static int64_t integer(PyObject *object) {
    if (!object) return -1;
    int64_t result = PyLong_AsLongLong(object);
    Py_DECREF(object);
    return result;
}

static PyObject *call_on(PyObject *function, PyObject *tensor) {
    return PyObject_CallFunctionObjArgs(function, tensor, NULL);
}

/* 1 if something needs to see the call as an operator of PyTorch's own. */
static int watched(void) {
    int found = truth(PyObject_CallNoArgs(torch.dispatch_modes));
    if (found == 0) found = truth(PyObject_CallNoArgs(torch.tracing_state));
    if (found == 0) found = truth(PyObject_CallNoArgs(torch.transforms_active));
    /* A tracer that runs before autograd keeps its mode on a stack of its own. */
    if (found == 0 && truth(PyObject_CallNoArgs(torch.function_modes)) > 0)
        found = truth(PyObject_CallNoArgs(torch.pre_dispatch_modes));
    /* A forward-mode tangent does not show on its tensor. */
    if (found == 0 && integer(PyObject_GetAttr(torch.forward_ad, torch.current_level)) >= 0)
        found = truth(PyObject_CallNoArgs(torch.tangents_enabled));
    return PyErr_Occurred() ? -1 : found;
}

int ew_py_route_of(PyObject *const *tensors, Py_ssize_t count, bool on_device) {
    int other = watched(), wants_grad = 0;
    for (Py_ssize_t i = 0; other == 0 && wants_grad >= 0 && i < count; i++) {
        if (tensors[i] == Py_None) continue;
        PyObject *type = (PyObject *)Py_TYPE(tensors[i]);
        if (type != torch.tensor && type != torch.parameter) return EW_PY_OTHER;
        int on_cpu = on_device ? 1 : truth(PyObject_GetAttr(tensors[i], torch.is_cpu));
        int negated = on_cpu > 0 ? truth(call_on(torch.is_neg, tensors[i])) : 0;
        other = on_cpu < 0 ? -1 : on_cpu == 0 ? 1 : negated;
        if (other == 0 && !wants_grad)
            wants_grad = truth(PyObject_GetAttr(tensors[i], torch.requires_grad));
    }
    if (other > 0) return EW_PY_OTHER;
    if (wants_grad > 0) wants_grad = truth(PyObject_CallNoArgs(torch.is_grad_enabled));
    if (other < 0 || wants_grad < 0) return EW_PY_FAILED;
    return wants_grad ? EW_PY_AUTOGRAD : EW_PY_DIRECT;
}

/* Takes over `dtype`. */
static bool read_dtype(const char *name, PyObject *dtype, ew_tensor *view) {
    if (!dtype) return false;
    int d = 0;
    while (d < EW_DTYPES && torch.dtypes[d] != dtype) d++;
    if (d == EW_DTYPES)
        PyErr_Format(
            PyExc_TypeError,
            "%s must be float32, float64, float16 or bfloat16 (int32 or int64 for ids), got %S",
            name, dtype);
    Py_DECREF(dtype);
    view->dtype = (ew_dtype)d;
    return d < EW_DTYPES;
}

/* Takes over `tuple`. Too high a rank is left for the library's own check to report. */
static bool read_sizes(PyObject *tuple, ew_tensor *view, int64_t *sizes) {
    if (!tuple) return false;
    view->rank = (int32_t)PyTuple_Size(tuple);
    for (int d = 0; d < view->rank && d < EW_MAX_RANK; d++)
        sizes[d] = PyLong_AsLongLong(PyTuple_GetItem(tuple, d));
    Py_DECREF(tuple);
    return !PyErr_Occurred();
}

static bool read_address(PyObject *tensor, ew_tensor *view) {
    PyObject *address = call_on(torch.data_ptr, tensor);
    if (!address) return false;
    view->buffer = PyLong_AsVoidPtr(address);
    Py_DECREF(address);
    return true;
}

static bool read_data(const char *name, PyObject *tensor, ew_tensor *view) {
    int on_cpu =
        view->device.kind != EW_DEVICE_CPU ? 1 : truth(PyObject_GetAttr(tensor, torch.is_cpu));
    if (on_cpu == 0)
        PyErr_Format(PyExc_ValueError, "%s must be on the CPU, got another device", name);
    if (on_cpu <= 0) return false;
    if (read_sizes(call_on(torch.stride, tensor), view, view->strides) &&
        read_address(tensor, view))
        return true;
    if (PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_Format(PyExc_TypeError, "%s must be a dense tensor, got one without strided storage",
                     name);
    return false;
}

bool ew_py_view(const char *name, PyObject *tensor, bool with_data, ew_tensor *view) {
    if (!PyObject_TypeCheck(tensor, (PyTypeObject *)torch.tensor)) {
        PyErr_Format(PyExc_TypeError, "%s must be a torch.Tensor, got %R", name, Py_TYPE(tensor));
        return false;
    }
    *view = (ew_tensor){.buffer = &torch};
    if (!read_dtype(name, PyObject_GetAttr(tensor, torch.dtype), view) ||
        !read_sizes(PyObject_GetAttr(tensor, torch.shape), view, view->shape))
        return false;
    return !with_data || read_data(name, tensor, view);
}

PyObject *ew_py_spec(const ew_tensor *tensor) {
    if (tensor->rank == 0) Py_RETURN_NONE;
    PyObject *shape = PyTuple_New(tensor->rank);
    for (int d = 0; shape && d < tensor->rank; d++)
        if (PyTuple_SetItem(shape, d, PyLong_FromLongLong(tensor->shape[d])) < 0) Py_CLEAR(shape);
    return shape ? Py_BuildValue("Ns", shape, ew_dtype_name(tensor->dtype)) : NULL;
}

bool ew_py_read_spec(const char *name, PyObject *spec, ew_tensor *view) {
    PyObject *shape = NULL, *dtype = NULL;
    *view = (ew_tensor){0};
    if (!PyArg_ParseTuple(spec, "OO", &shape, &dtype) ||
        !read_dtype(name, Py_NewRef(dtype), view) ||
        !read_sizes(Py_NewRef(shape), view, view->shape))
        return false;
    return (view->rank >= 1 && view->rank <= EW_MAX_RANK) ||
           ew_py_raise(ew_tensor_check(name, view));
}

bool ew_py_view_on(const char *name, PyObject *tensor, ew_device device, ew_tensor *view) {
    if (!ew_py_view(name, tensor, false, view)) return false;
    view->device = device;
    return read_data(name, tensor, view);
}

bool ew_py_view_anywhere(const char *name, PyObject *tensor, ew_tensor *view) {
    if (!ew_py_view_on(name, tensor, (ew_device){EW_DEVICE_PLAN}, view)) return false;
    view->device = (ew_device){EW_DEVICE_CPU};
    return true;
}

static bool is_twin(const ew_tensor *a, const ew_tensor *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0 &&
           ew_tensor_is_dense(a, 0);
}

static PyObject *new_empty(PyObject *like, const ew_tensor *like_view, const ew_tensor *view) {
    PyObject *args = PyTuple_New(1 + view->rank);
    if (!args) return NULL;
    PyTuple_SetItem(args, 0, Py_NewRef(like));
    for (int d = 0; d < view->rank; d++)
        PyTuple_SetItem(args, 1 + d, PyLong_FromLongLong(view->shape[d]));
    PyObject *keywords = view->dtype == like_view->dtype ? NULL : torch.dtype_keywords[view->dtype];
    PyObject *tensor = PyErr_Occurred() ? NULL : PyObject_Call(torch.new_empty, args, keywords);
    Py_DECREF(args);
    return tensor;
}

static PyObject *reused_empty;

PyObject *ew_py_use_outputs(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("use_outputs", count, 1)) return NULL;
    Py_XDECREF(reused_empty);
    reused_empty = Py_NewRef(args[0]);
    Py_RETURN_NONE;
}

PyObject *ew_py_empty_cache(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)args, (void)count;
    ew_empty_cache();
    Py_RETURN_NONE;
}

static PyObject *reuse(PyObject *like, const ew_tensor *view, int *fresh) {
    PyObject *spec = ew_py_spec(view), *tensor = NULL;
    PyObject *pair =
        spec ? PyObject_CallFunctionObjArgs(reused_empty, like, PyTuple_GetItem(spec, 0),
                                            torch.dtypes[view->dtype], NULL)
             : NULL;
    if (pair && PyArg_ParseTuple(pair, "Op", &tensor, fresh)) Py_INCREF(tensor);
    Py_XDECREF(spec);
    Py_XDECREF(pair);
    return tensor;
}

PyObject *ew_py_allocate(PyObject *like, const ew_tensor *like_view, ew_tensor *view) {
    /* malloc keeps smaller blocks by itself, and is quicker about it. */
    enum { SMALLEST_REUSED = 2 << 20 };
    const int64_t bytes = ew_tensor_bytes(view);
    int fresh = like_view->device.kind == EW_DEVICE_CPU;
    /* empty_like has no sizes to parse, and is the quicker for it. */
    PyObject *tensor = fresh && reused_empty && bytes >= SMALLEST_REUSED ? reuse(like, view, &fresh)
                       : is_twin(like_view, view) ? call_on(torch.empty_like, like)
                                                  : new_empty(like, like_view, view);
    *view = ew_tensor_view(NULL, view->dtype, view->rank, view->shape);
    if (tensor && !read_address(tensor, view)) Py_CLEAR(tensor);
    view->device = like_view->device;
    if (tensor && fresh) ew_advise_fresh(view->buffer, bytes);
    return tensor;
}
