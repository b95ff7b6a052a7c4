/* The loops behind partitions, for Python. They run on the calling thread alone. */
#include "binding.h"

#include "graph/parts.h"

static const ew_runtime alone = {.threads = 1};

/* Sets `status` to a call that is made without the GIL. */
#define UNLOCKED(status, call)                                                                     \
    PyThreadState *released = PyEval_SaveThread();                                                 \
    ew_status status = (call);                                                                     \
    PyEval_RestoreThread(released)

static PyObject *route_nodes(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { BOUNDS, CACHED, NODES, OFFSETS, ORDER, ROWS, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("route_nodes", count, ARRAYS + 1) || !ew_py_read_arrays(args, "4?44!4!4!4", a))
        return NULL;
    ew_directory directory = {a[BOUNDS].rows - 1, PyLong_AsLongLong(args[ARRAYS]), a[CACHED].rows,
                              a[BOUNDS].data, a[CACHED].data};
    if (PyErr_Occurred()) return NULL;
    if (directory.parts < 1 || a[OFFSETS].rows != directory.parts + 2 ||
        a[ORDER].rows != a[NODES].rows || a[ROWS].rows != a[NODES].rows)
        return ew_py_misfit("route_nodes");
    UNLOCKED(status, ew_route(&alone, &directory, a[NODES].data, a[NODES].rows, a[OFFSETS].data,
                              a[ORDER].data, a[ROWS].data));
    return ew_py_outcome(status);
}

static PyObject *copy_rows(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { TO, TO_PICKS, FROM, FROM_PICKS, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("copy_rows", count, ARRAYS) || !ew_py_read_arrays(args, "!r?4r?4", a))
        return NULL;
    int64_t rows = a[FROM_PICKS].data ? a[FROM_PICKS].rows : a[FROM].rows;
    if (a[TO].row_bytes != a[FROM].row_bytes || (a[TO_PICKS].data && a[TO_PICKS].rows != rows))
        return ew_py_misfit("copy_rows");
    UNLOCKED(status, ew_copy_rows((ew_picked_rows){a[TO].data, a[TO].rows, a[TO_PICKS].data},
                                  (ew_picked_rows){a[FROM].data, a[FROM].rows, a[FROM_PICKS].data},
                                  rows, a[TO].row_bytes));
    return ew_py_outcome(status);
}

static PyObject *claim_places(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { ROWS, CURSORS, PLACES, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("claim_places", count, ARRAYS) || !ew_py_read_arrays(args, "4!8!8", a))
        return NULL;
    if (a[PLACES].rows != a[ROWS].rows) return ew_py_misfit("claim_places");
    UNLOCKED(status, ew_claim_places(a[ROWS].data, a[ROWS].rows, a[CURSORS].data, a[CURSORS].rows,
                                     a[PLACES].data));
    return ew_py_outcome(status);
}

static PyObject *stream_assign(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { OFFSETS, NEIGHBOURS, WEIGHTS, LIMITS, LOADS, OWNERS, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("stream_assign", count, ARRAYS + 1) || !ew_py_read_arrays(args, "8488!8!4", a))
        return NULL;
    ew_stream_slab slab = {.first = PyLong_AsLongLong(args[ARRAYS]),
                           .rows = a[WEIGHTS].rows,
                           .edges = a[NEIGHBOURS].rows,
                           .nodes = a[OWNERS].rows,
                           .parts = a[LOADS].rows,
                           .offsets = a[OFFSETS].data,
                           .neighbours = a[NEIGHBOURS].data,
                           .weights = a[WEIGHTS].data,
                           .limits = a[LIMITS].data,
                           .loads = a[LOADS].data,
                           .owners = a[OWNERS].data};
    if (PyErr_Occurred()) return NULL;
    if (a[OFFSETS].rows != slab.rows + 1 || slab.offsets[slab.rows] != slab.edges ||
        slab.first < 0 || slab.first + slab.rows > slab.nodes || a[LIMITS].rows != EW_LOADS ||
        a[WEIGHTS].row_bytes / 8 != EW_LOADS || a[LOADS].row_bytes / 8 != EW_LOADS)
        return ew_py_misfit("stream_assign");
    UNLOCKED(status, ew_stream_assign(&alone, &slab));
    return ew_py_outcome(status);
}

PyMethodDef ew_py_partition_functions[] = {
    EW_PY_ENTRY(route_nodes),   EW_PY_ENTRY(copy_rows), EW_PY_ENTRY(claim_places),
    EW_PY_ENTRY(stream_assign), {NULL, NULL, 0, NULL},
};
