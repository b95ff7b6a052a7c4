/* Sampling and the loops behind partitions, for Python. Apart from `sample`, these calls take
 * NumPy arrays and run on the calling thread alone, for they serve a loader's background thread. */
#include "binding.h"

#include "graph/parts.h"
#include "graph/sample.h"

typedef struct array {
    void *data; /* NULL for None */
    int64_t rows, row_bytes;
} array;

/* `type` is NumPy's kind and size, such as "i4", or NULL for any. */
static bool describe(PyObject *interface, const char *type, bool written, array *a) {
    PyObject *shape = PyDict_GetItemString(interface, "shape"),
             *data = PyDict_GetItemString(interface, "data");
    const char *found = PyUnicode_AsUTF8AndSize(PyDict_GetItemString(interface, "typestr"), NULL);
    if (!found) return false;
    if ((type && strcmp(found + 1, type) != 0) || PyTuple_Size(shape) < 1 ||
        PyDict_GetItemString(interface, "strides") != Py_None ||
        (written && PyTuple_GetItem(data, 1) == Py_True)) {
        PyErr_Format(PyExc_TypeError, "expected a dense array of %s, got %R", type ? type : "rows",
                     interface);
        return false;
    }
    *a = (array){PyLong_AsVoidPtr(PyTuple_GetItem(data, 0)),
                 PyLong_AsLongLong(PyTuple_GetItem(shape, 0)), strtol(found + 2, NULL, 10)};
    for (Py_ssize_t d = 1; d < PyTuple_Size(shape); d++)
        a->row_bytes *= PyLong_AsLongLong(PyTuple_GetItem(shape, d));
    return !PyErr_Occurred();
}

/* Reads one argument for each letter of `kinds`: 4 and 8 for integers of that size, f for float32,
 * and r for rows of anything. A ! before a letter says that it is written, a ? that it may be None.
 */
static bool read_arrays(PyObject *const *args, const char *kinds, array *arrays) {
    for (int i = 0; *kinds; i++, kinds++) {
        bool written = *kinds == '!', optional = *kinds == '?';
        kinds += written || optional;
        arrays[i] = (array){0};
        if (optional && args[i] == Py_None) continue;
        const char *type = *kinds == '4'   ? "i4"
                           : *kinds == '8' ? "i8"
                           : *kinds == 'f' ? "f4"
                                           : NULL;
        PyObject *interface = PyObject_GetAttrString(args[i], "__array_interface__");
        bool read = interface && describe(interface, type, written, &arrays[i]);
        Py_XDECREF(interface);
        if (!read) return false;
    }
    return true;
}

static PyObject *misfit(const char *name) {
    return PyErr_Format(PyExc_ValueError, "the arrays given to %s do not fit each other", name);
}

static PyObject *wrap_narrow(int32_t *ids, int64_t count) {
    if (!ids) return Py_NewRef(Py_None);
    ew_tensor view = ew_tensor_view(ids, EW_INT32, 1, &count);
    return ew_py_wrap_list(&view);
}

static const ew_runtime alone = {.threads = 1};

/* Sets `status` to a call that is made without the GIL. */
#define UNLOCKED(status, call)                                                                     \
    PyThreadState *released = PyEval_SaveThread();                                                 \
    ew_status status = (call);                                                                     \
    PyEval_RestoreThread(released)

/* (seed, replace, self_loops, edge_ids) */
static bool read_rule(PyObject *tuple, ew_draw_rule *rule) {
    unsigned long long seed;
    int replace, self_loops, edge_ids;
    if (!PyArg_ParseTuple(tuple, "Kppp", &seed, &replace, &self_loops, &edge_ids)) return false;
    *rule = (ew_draw_rule){
        .seed = seed, .replace = replace, .self_loops = self_loops, .edge_ids = edge_ids};
    return true;
}

static PyObject *wrap_layers(ew_graph **blocks, ew_tensor *edge_ids, int32_t layers) {
    PyObject *list = PyList_New(layers);
    for (int32_t l = 0; l < layers; l++) {
        PyObject *item =
            Py_BuildValue("NN", ew_py_wrap_graph(blocks[l]),
                          edge_ids[l].rank ? ew_py_wrap_list(&edge_ids[l]) : Py_NewRef(Py_None));
        if (!list)
            Py_XDECREF(item);
        else if (!item || PyList_SetItem(list, l, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *sample(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const ew_graph *graph = ew_py_arity("sample", count, 6) ? ew_py_graph(args[0]) : NULL;
    ew_tensor seeds, weights, nodes;
    array fanouts;
    ew_draw_rule rule;
    if (!graph || !ew_py_view("seeds", args[1], true, &seeds) ||
        (args[2] != Py_None && !ew_py_view("weights", args[2], true, &weights)) ||
        !read_arrays(args + 3, "8", &fanouts) || !read_rule(args[4], &rule))
        return NULL;
    ew_sampling sampling = {.layers = (int32_t)fanouts.rows,
                            .fanouts = fanouts.data,
                            .seed = rule.seed,
                            .weights = args[2] == Py_None ? NULL : &weights,
                            .replace = rule.replace,
                            .self_loops = rule.self_loops};
    ew_graph **blocks = PyMem_Calloc((size_t)fanouts.rows + 1, sizeof(ew_graph *));
    ew_tensor *edge_ids = PyMem_Calloc((size_t)fanouts.rows + 1, sizeof *edge_ids);
    PyObject *result = NULL;
    ew_py_section section;
    if (!blocks || !edge_ids) {
        PyErr_NoMemory();
    } else if (ew_py_enter(&section, false)) {
        ew_status status =
            ew_graph_sample(args[5] == Py_True ? &section.runtime : &alone, graph, &seeds,
                            &sampling, blocks, &nodes, rule.edge_ids ? edge_ids : NULL);
        ew_py_leave(&section);
        result = status != EW_OK
                     ? ew_py_raise(status)
                     : Py_BuildValue("NN", wrap_layers(blocks, edge_ids, sampling.layers),
                                     ew_py_wrap_list(&nodes));
    }
    PyMem_Free(blocks);
    PyMem_Free(edge_ids);
    return result;
}

static PyObject *draw(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { OFFSETS, COLUMNS, KEYS, WEIGHTS, NODES, ARRAYS };
    array a[ARRAYS];
    ew_draw_rule rule;
    long long first, fanout;
    if (!ew_py_arity("draw", count, ARRAYS + 2) || !read_arrays(args, "44?4?f4", a) ||
        !read_rule(args[ARRAYS], &rule) ||
        !PyArg_ParseTuple(args[ARRAYS + 1], "LiL", &first, &rule.layer, &fanout))
        return NULL;
    rule.fanout = fanout;
    ew_tensor weights = ew_tensor_view(a[WEIGHTS].data, EW_FLOAT32, 1, &a[WEIGHTS].rows);
    ew_in_edges from = {.first = first,
                        .rows = a[OFFSETS].rows - 1,
                        .edges = a[COLUMNS].rows,
                        .offsets = a[OFFSETS].data,
                        .columns = a[COLUMNS].data,
                        .keys = a[KEYS].data,
                        .weights = a[WEIGHTS].data ? &weights : NULL};
    if (from.keys && a[KEYS].rows != from.rows) return misfit("draw");
    ew_drawn drawn;
    UNLOCKED(status, ew_draw(&alone, &from, &rule, a[NODES].data, a[NODES].rows, &drawn));
    if (status != EW_OK) return ew_py_raise(status);
    int64_t edges = drawn.offsets[a[NODES].rows];
    return Py_BuildValue("NNN", wrap_narrow(drawn.offsets, a[NODES].rows + 1),
                         wrap_narrow(drawn.neighbours, edges), wrap_narrow(drawn.edge_ids, edges));
}

static PyObject *build_block(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { NODES, OFFSETS, NEIGHBOURS, ARRAYS };
    array a[ARRAYS];
    if (!ew_py_arity("build_block", count, ARRAYS + 1) || !read_arrays(args, "444", a)) return NULL;
    ew_block_input input = {.bound = PyLong_AsLongLong(args[ARRAYS]),
                            .rows = a[OFFSETS].rows - 1,
                            .edges = a[NEIGHBOURS].rows,
                            .known = a[NODES].rows,
                            .nodes = a[NODES].data,
                            .offsets = a[OFFSETS].data,
                            .neighbours = a[NEIGHBOURS].data};
    if (PyErr_Occurred()) return NULL;
    if (input.rows < 0 || input.bound < 0 || input.bound > EW_MAX_COUNT)
        return misfit("build_block");
    ew_graph *block = NULL;
    int32_t *sources = NULL;
    UNLOCKED(status, ew_block_build(&alone, &input, &block, &sources));
    if (status != EW_OK) return ew_py_raise(status);
    PyObject *wrapped = wrap_narrow(sources, block->counts[EW_SRC]);
    return Py_BuildValue("NN", ew_py_wrap_graph(block), wrapped);
}

static PyObject *route_nodes(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { BOUNDS, CACHED, NODES, OFFSETS, ORDER, ROWS, ARRAYS };
    array a[ARRAYS];
    if (!ew_py_arity("route_nodes", count, ARRAYS + 1) || !read_arrays(args, "4?44!4!4!4", a))
        return NULL;
    ew_directory directory = {a[BOUNDS].rows - 1, PyLong_AsLongLong(args[ARRAYS]), a[CACHED].rows,
                              a[BOUNDS].data, a[CACHED].data};
    if (PyErr_Occurred()) return NULL;
    if (directory.parts < 1 || a[OFFSETS].rows != directory.parts + 2 ||
        a[ORDER].rows != a[NODES].rows || a[ROWS].rows != a[NODES].rows)
        return misfit("route_nodes");
    UNLOCKED(status, ew_route(&alone, &directory, a[NODES].data, a[NODES].rows, a[OFFSETS].data,
                              a[ORDER].data, a[ROWS].data));
    return ew_py_outcome(status);
}

static PyObject *copy_rows(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { TO, TO_PICKS, FROM, FROM_PICKS, ARRAYS };
    array a[ARRAYS];
    if (!ew_py_arity("copy_rows", count, ARRAYS) || !read_arrays(args, "!r?4r?4", a)) return NULL;
    int64_t rows = a[FROM_PICKS].data ? a[FROM_PICKS].rows : a[FROM].rows;
    if (a[TO].row_bytes != a[FROM].row_bytes || (a[TO_PICKS].data && a[TO_PICKS].rows != rows))
        return misfit("copy_rows");
    UNLOCKED(status, ew_copy_rows((ew_picked_rows){a[TO].data, a[TO].rows, a[TO_PICKS].data},
                                  (ew_picked_rows){a[FROM].data, a[FROM].rows, a[FROM_PICKS].data},
                                  rows, a[TO].row_bytes));
    return ew_py_outcome(status);
}

static PyObject *claim_places(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { ROWS, CURSORS, PLACES, ARRAYS };
    array a[ARRAYS];
    if (!ew_py_arity("claim_places", count, ARRAYS) || !read_arrays(args, "4!8!8", a)) return NULL;
    if (a[PLACES].rows != a[ROWS].rows) return misfit("claim_places");
    UNLOCKED(status, ew_claim_places(a[ROWS].data, a[ROWS].rows, a[CURSORS].data, a[CURSORS].rows,
                                     a[PLACES].data));
    return ew_py_outcome(status);
}

static PyObject *stream_assign(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { OFFSETS, NEIGHBOURS, WEIGHTS, LIMITS, LOADS, OWNERS, ARRAYS };
    array a[ARRAYS];
    if (!ew_py_arity("stream_assign", count, ARRAYS + 1) || !read_arrays(args, "8488!8!4", a))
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
        return misfit("stream_assign");
    UNLOCKED(status, ew_stream_assign(&alone, &slab));
    return ew_py_outcome(status);
}

#define ENTRY(name)                                                                                \
    { #name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL }

PyMethodDef ew_py_sampling_functions[] = {
    ENTRY(sample),    ENTRY(draw),         ENTRY(build_block),   ENTRY(route_nodes),
    ENTRY(copy_rows), ENTRY(claim_places), ENTRY(stream_assign), {NULL, NULL, 0, NULL},
};
