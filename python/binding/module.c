#include "binding.h"

bool ew_py_arity(const char *name, Py_ssize_t count, Py_ssize_t expected) {
    if (count == expected) return true;
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, got %zd", name, expected, count);
    return false;
}

/* A message may hold a path in any encoding, or be cut in the middle of a character. */
static PyObject *decode(const char *text, size_t length) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
}

PyObject *ew_py_last_error(void) { return decode(ew_last_error(), strlen(ew_last_error())); }

bool ew_py_open_page(ew_py_page *page) {
    page->file = open_memstream(&page->text, &page->length);
    return page->file || PyErr_NoMemory();
}

PyObject *ew_py_close_page(ew_py_page *page, bool wanted) {
    (void)fclose(page->file);
    PyObject *text = wanted ? decode(page->text, page->length) : NULL;
    free(page->text);
    return text;
}

PyObject *ew_py_raise(ew_status status) {
    PyObject *message =
        PyErr_Occurred() ? NULL : ew_py_last_error(); /* a callback may have raised */
    if (!message) return NULL;
    PyErr_SetObject(status == EW_ERROR_DTYPE         ? PyExc_TypeError
                    : status == EW_ERROR_MEMORY      ? PyExc_MemoryError
                    : status == EW_ERROR_UNSUPPORTED ? PyExc_NotImplementedError
                    : status == EW_ERROR_DEVICE      ? PyExc_RuntimeError
                    : status == EW_ERROR_FILE        ? PyExc_OSError
                                                     : PyExc_ValueError,
                    message);
    Py_DECREF(message);
    return NULL;
}

PyObject *ew_py_outcome(ew_status status) {
    return status == EW_OK ? Py_NewRef(Py_None) : ew_py_raise(status);
}

const char *ew_py_path(PyObject *bytes) {
    char *path = NULL;
    return PyBytes_AsStringAndSize(bytes, &path, NULL) == 0 ? path : NULL;
}

#define FUNCTION(name)                                                                             \
    { #name, (PyCFunction)(void (*)(void))ew_py_##name, METH_FASTCALL, NULL }

/* python/edgewise/_C.pyi describes them. */
static PyMethodDef functions[] = {
    FUNCTION(use_threads),     FUNCTION(set_backend),    FUNCTION(backends),
    FUNCTION(graph_create),    FUNCTION(graph_from_csr), FUNCTION(graph_borrow),
    FUNCTION(graph_batch),     FUNCTION(graph_unbatch),  FUNCTION(graph_call),
    FUNCTION(operator),        FUNCTION(dispatch),       FUNCTION(run),
    FUNCTION(check),           FUNCTION(use_blas),       FUNCTION(invoke),
    FUNCTION(signature),       FUNCTION(load_operators), FUNCTION(plan_open),
    FUNCTION(plan_add_tensor), FUNCTION(plan_add_graph), FUNCTION(plan_add_call),
    FUNCTION(plan_add_output), FUNCTION(plan_compile),   FUNCTION(plan_save),
    FUNCTION(plan_ports),      FUNCTION(plan_print),     FUNCTION(runner_create),
    FUNCTION(runner_run),      FUNCTION(device_open),    FUNCTION(device_call),
    FUNCTION(devices),         FUNCTION(device_print),   FUNCTION(device_check),
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__C(void);
PyMODINIT_FUNC PyInit__C(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "edgewise._C", NULL, -1, functions};
    if (!ew_py_import_torch()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", ew_version()) < 0) Py_CLEAR(module);
    if (module && PyModule_AddFunctions(module, ew_py_sampling_functions) < 0) Py_CLEAR(module);
    return module;
}
