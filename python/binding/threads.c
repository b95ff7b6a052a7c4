/* The runtime that calls from Python get: PyTorch's thread count, on PyTorch's own OpenMP threads.
 * Two pools that both spin on the same cores would ruin each other. */
#include "binding.h"

#include "backends/backends.h"
#include "backends/host/blas.h"
#include "base/library.h"

typedef void gomp_parallel_fn(void (*work)(void *), void *argument, unsigned threads,
                              unsigned flags);

static gomp_parallel_fn *gomp_parallel;
static PyObject *get_num_threads;
static ew_runtime chosen;

/* Always the whole team: libgomp ends the threads that a smaller one leaves out, and would have to
 * start them again for PyTorch's next operator. Threads that find no block return at once. */
static void run_on_openmp(void *user, int32_t threads, void (*work)(void *), void *argument) {
    (void)threads;
    gomp_parallel(work, argument, (unsigned)((const ew_runtime *)user)->threads, 0);
}

/* A forked child has OpenMP's record of its parent's threads but not the threads, and would wait
 * for them for ever. The library's own pool starts afresh there. */
static void forget_openmp(void) { gomp_parallel = NULL; }

PyObject *ew_py_use_threads(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("use_threads", count, 2)) return NULL;
    Py_XDECREF(get_num_threads);
    get_num_threads = Py_NewRef(args[0]);
    if (args[1] == Py_None) Py_RETURN_FALSE;
    const char *path = PyBytes_AsString(args[1]);
    if (!path) return NULL;
    /* PyTorch's libraries are loaded locally, so only a search from its own handle finds them. */
    if (pthread_atfork(NULL, NULL, forget_openmp) == 0)
        ew_library_find(ew_library_loaded(path), "GOMP_parallel", &gomp_parallel);
    return PyBool_FromLong(gomp_parallel != NULL);
}

PyObject *ew_py_use_blas(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *path = ew_py_arity("use_blas", count, 1) ? ew_py_path(args[0]) : NULL;
    if (!path) return NULL;
    ew_blas_prefer(ew_library_loaded(path));
    Py_RETURN_NONE;
}

PyObject *ew_py_set_backend(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("set_backend", count, 1)) return NULL;
    const char *name = PyUnicode_AsUTF8AndSize(args[0], NULL);
    if (!name) return NULL;
    ew_status status = ew_runtime_set_backend(&chosen, name);
    return status == EW_OK ? PyUnicode_FromString(chosen.backend->name) : ew_py_raise(status);
}

PyObject *ew_py_outruns_blas(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)args, (void)count;
#ifdef __x86_64__
    const ew_backend *backend = NULL;
    if (__builtin_cpu_is("amd") && ew_backend_of(&chosen, &backend) == EW_OK &&
        backend->vector_bytes >= 32)
        Py_RETURN_TRUE;
#endif
    Py_RETURN_FALSE;
}

PyObject *ew_py_backends(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)args, (void)count;
    PyObject *names = PyList_New(0);
    for (int32_t i = 0; names && ew_backend_name(i); i++) {
        PyObject *name = PyUnicode_FromString(ew_backend_name(i));
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

bool ew_py_enter(ew_py_section *section, bool tiny) {
    *section = (ew_py_section){.runtime = {.backend = chosen.backend, .threads = 1}};
    if (tiny) return true;
    if (get_num_threads) {
        PyObject *threads = PyObject_CallNoArgs(get_num_threads);
        if (!threads) return false;
        section->runtime.threads = (int32_t)ew_max(PyLong_AsLong(threads), 1);
        Py_DECREF(threads);
    }
    if (gomp_parallel) section->runtime.launcher = (ew_launcher){run_on_openmp, &section->runtime};
    section->released = PyEval_SaveThread();
    return true;
}

void ew_py_leave(ew_py_section *section) {
    if (section->released) PyEval_RestoreThread(section->released);
}
