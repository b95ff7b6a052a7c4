#include "binding.h"

bool ew_py_arity(const char *name, Py_ssize_t count, Py_ssize_t expected) {
    if (count == expected) return true;
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, got %zd", name, expected, count);
    return false;
}

PyObject *ew_py_raise(ew_status status) {
    PyErr_SetString(status == EW_ERROR_DTYPE         ? PyExc_TypeError
                    : status == EW_ERROR_MEMORY      ? PyExc_MemoryError
                    : status == EW_ERROR_UNSUPPORTED ? PyExc_RuntimeError
                                                     : PyExc_ValueError,
                    ew_last_error());
    return NULL;
}

#define FUNCTION(name)                                                                             \
    { #name, (PyCFunction)(void (*)(void))ew_py_##name, METH_FASTCALL, NULL }

/* python/edgewise/_C.pyi describes them. */
static PyMethodDef functions[] = {
    FUNCTION(use_threads),  FUNCTION(set_backend),    FUNCTION(backends),
    FUNCTION(graph_create), FUNCTION(graph_from_csr), FUNCTION(graph_borrow),
    FUNCTION(graph_batch),  FUNCTION(graph_unbatch),  FUNCTION(graph_call),
    FUNCTION(operator),     FUNCTION(dispatch),       FUNCTION(run),
    FUNCTION(check),        {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__C(void);
PyMODINIT_FUNC PyInit__C(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "edgewise._C", NULL, -1, functions};
    if (!ew_py_import_torch()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", ew_version()) < 0) Py_CLEAR(module);
    return module;
}
