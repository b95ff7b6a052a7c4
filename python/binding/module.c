#include "binding.h"

#include "base/reuse.h"

#define FUNCTION(name)                                                                             \
    { #name, (PyCFunction)(void (*)(void))ew_py_##name, METH_FASTCALL, NULL }

/* python/edgewise/_C.pyi describes them. */
static PyMethodDef functions[] = {
    FUNCTION(use_threads),
    FUNCTION(set_backend),
    FUNCTION(backends),
    FUNCTION(graph_create),
    FUNCTION(graph_trust),
    FUNCTION(graph_from_csr),
    FUNCTION(graph_borrow),
    FUNCTION(graph_batch),
    FUNCTION(graph_unbatch),
    FUNCTION(graph_call),
    FUNCTION(operator),
    FUNCTION(route),
    FUNCTION(run),
    FUNCTION(infer),
    FUNCTION(use_blas),
    FUNCTION(invoke),
    FUNCTION(describe),
    FUNCTION(load_operators),
    FUNCTION(plan_open),
    FUNCTION(plan_add_tensor),
    FUNCTION(plan_add_graph),
    FUNCTION(plan_add_call),
    FUNCTION(plan_add_output),
    FUNCTION(plan_compile),
    FUNCTION(plan_save),
    FUNCTION(plan_ports),
    FUNCTION(plan_print),
    FUNCTION(runner_create),
    FUNCTION(runner_run),
    FUNCTION(device_open),
    FUNCTION(device_call),
    FUNCTION(devices),
    FUNCTION(device_print),
    FUNCTION(device_check),
    FUNCTION(message_gradient),
    FUNCTION(use_outputs),
    FUNCTION(outruns_blas),
    FUNCTION(blank),
    FUNCTION(empty_cache),
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__C(void);
PyMODINIT_FUNC PyInit__C(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "edgewise._C", NULL, -1, functions};
    if (!ew_py_import_torch()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", ew_version()) < 0) Py_CLEAR(module);
    if (module && PyModule_AddIntConstant(module, "reuse_limit", ew_reuse_limit()) < 0)
        Py_CLEAR(module);
    for (const ew_constant *constant = ew_constants; module && constant->name; constant++)
        if (PyModule_AddIntConstant(module, constant->name + strlen("EW_"), constant->value) < 0)
            Py_CLEAR(module);
    if (module && PyModule_AddFunctions(module, ew_py_sampling_functions) < 0) Py_CLEAR(module);
    if (module && PyModule_AddFunctions(module, ew_py_partition_functions) < 0) Py_CLEAR(module);
    if (module && PyModule_AddFunctions(module, ew_py_spatial_functions) < 0) Py_CLEAR(module);
    return module;
}
