/* Graphs for Python: handles in capsules, and id arrays as (owner, address, count, item size). */
#include "binding.h"

#include "call/resident.h"

static void destroy_graph(PyObject *handle) { ew_graph_destroy((ew_graph *)ew_py_graph(handle)); }

static void release_ids(PyObject *owner) {
    ew_release(ew_allocator_of(NULL), PyCapsule_GetPointer(owner, NULL));
}

/* (handle, (sources, destinations, edges)). Takes over the graph, even when it fails. */
PyObject *ew_py_wrap_graph(ew_graph *graph) {
    PyObject *handle = PyCapsule_New(graph, EW_PY_GRAPH, destroy_graph);
    if (handle)
        return Py_BuildValue("N(LLL)", handle, (long long)graph->counts[EW_SRC],
                             (long long)graph->counts[EW_DST], (long long)graph->counts[EW_EDGE]);
    ew_graph_destroy(graph);
    return NULL;
}

/* A view of the graph `handle`, or with NULL an allocated list, which this takes over. */
static PyObject *wrap_ids(PyObject *handle, ew_tensor *ids) {
    PyObject *owner = handle ? Py_NewRef(handle) : PyCapsule_New(ids->buffer, NULL, release_ids);
    if (owner)
        return Py_BuildValue("NKLL", owner, (unsigned long long)(uintptr_t)ids->buffer,
                             (long long)ids->shape[0], (long long)ew_dtype_size(ids->dtype));
    ew_tensor_release(NULL, ids);
    return NULL;
}

PyObject *ew_py_blank(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const int64_t size = ew_py_arity("blank", count, 1) ? PyLong_AsLongLong(args[0]) : 0;
    if (PyErr_Occurred()) return NULL;
    int32_t *list = ew_allocate(ew_allocator_of(NULL), ew_size_product(size, 4));
    return list ? ew_py_wrap_list(list, size) : ew_py_raise(EW_ERROR_MEMORY);
}

static bool read_count(PyObject *object, int64_t *count) {
    *count = PyLong_AsLongLong(object);
    return !PyErr_Occurred();
}

static PyObject *made(ew_py_section *section, ew_status status, ew_graph *graph) {
    ew_py_leave(section);
    return status == EW_OK ? ew_py_wrap_graph(graph) : ew_py_raise(status);
}

PyObject *ew_py_graph_create(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_tensor src, dst;
    int64_t num_src, num_dst;
    ew_py_section section;
    ew_py_place place;
    if (!ew_py_arity("graph_create", count, count == 5 ? 5 : 4) ||
        !ew_py_read_place(count == 5 ? args[4] : Py_None, &place) ||
        !ew_py_view_on("src", args[0], place.device, &src) ||
        !ew_py_view_on("dst", args[1], place.device, &dst) || !read_count(args[2], &num_src) ||
        !read_count(args[3], &num_dst) || !ew_py_enter_at(&section, &place, false))
        return NULL;
    ew_graph *graph = NULL;
    ew_status status = ew_graph_create(&section.runtime, &src, &dst, num_src, num_dst, &graph);
    return made(&section, status, graph);
}

PyObject *ew_py_graph_trust(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_tensor ends[2];
    int64_t counts[2];
    ew_survey surveys[2];
    ew_py_section section;
    ew_py_place place;
    if (!ew_py_arity("graph_trust", count, 7) || !ew_py_read_place(args[6], &place)) return NULL;
    for (int side = EW_SRC; side <= EW_DST; side++) {
        long long longest = 0, reached = 0;
        int sorted = 0;
        if (!ew_py_view_on("ids", args[side], place.device, &ends[side]) ||
            !read_count(args[2 + side], &counts[side]) ||
            !PyArg_ParseTuple(args[4 + side], "LLp", &longest, &reached, &sorted))
            return NULL;
        surveys[side] = (ew_survey){longest, reached, sorted};
    }
    if (!ew_py_enter_at(&section, &place, false)) return NULL;
    ew_graph *graph = NULL;
    ew_status status = ew_graph_create_trusting(
        &section.runtime, (const ew_tensor *[]){ends, ends + 1}, counts, surveys, &graph);
    return made(&section, status, graph);
}

PyObject *ew_py_graph_from_csr(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_tensor offsets, columns;
    int64_t num_dst;
    ew_py_section section;
    ew_py_place place;
    if (!ew_py_arity("graph_from_csr", count, 4) || !ew_py_read_place(args[3], &place) ||
        !ew_py_view_on("offsets", args[0], place.device, &offsets) ||
        !ew_py_view_on("columns", args[1], place.device, &columns) ||
        !read_count(args[2], &num_dst) || !ew_py_enter_at(&section, &place, false))
        return NULL;
    ew_graph *graph = NULL;
    ew_status status = ew_graph_from_csr(&section.runtime, &offsets, &columns, num_dst, &graph);
    return made(&section, status, graph);
}

PyObject *ew_py_graph_borrow(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("graph_borrow", count, EW_GRAPH_ARRAYS)) return NULL;
    ew_tensor arrays[EW_GRAPH_ARRAYS];
    for (int i = 0; i < EW_GRAPH_ARRAYS; i++)
        if (!ew_py_view("a graph's array", args[i], true, &arrays[i])) return NULL;
    ew_py_section section;
    if (!ew_py_enter(&section, false)) return NULL;
    ew_graph *graph = NULL;
    ew_status status = ew_graph_borrow(&section.runtime, arrays, &graph);
    return made(&section, status, graph);
}

PyObject *ew_py_graph_batch(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const ew_graph **parts = PyMem_Calloc((size_t)count + 1, sizeof(ew_graph *));
    if (!parts) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) parts[i] = ew_py_graph(args[i]);
    PyObject *result = NULL;
    ew_py_section section;
    if (!PyErr_Occurred() && ew_py_enter(&section, false)) {
        ew_graph *graph = NULL;
        ew_status status = ew_graph_batch(&section.runtime, parts, count, &graph);
        result = made(&section, status, graph);
    }
    PyMem_Free(parts);
    return result;
}

static PyObject *wrap_graphs(ew_graph **graphs, int64_t count) {
    PyObject *list = PyList_New(count);
    for (int64_t i = 0; i < count; i++) {
        if (!list) {
            ew_graph_destroy(graphs[i]);
            continue;
        }
        PyObject *item = ew_py_wrap_graph(graphs[i]);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

PyObject *ew_py_graph_unbatch(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_tensor sizes;
    if (!ew_py_arity("graph_unbatch", count, 2) || !ew_py_view("sizes", args[1], true, &sizes))
        return NULL;
    const ew_graph *graph = ew_py_graph(args[0]);
    if (!graph) return NULL;
    if (sizes.dtype != EW_INT64 || sizes.rank != 2 || sizes.shape[1] != 3 ||
        !ew_tensor_is_dense(&sizes, 0))
        return PyErr_Format(PyExc_ValueError, "sizes must be contiguous int64 of shape [parts, 3]");
    ew_graph **parts = PyMem_Calloc((size_t)sizes.shape[0] + 1, sizeof(ew_graph *));
    if (!parts) return PyErr_NoMemory();
    PyObject *result = NULL;
    ew_py_section section;
    if (ew_py_enter(&section, false)) {
        ew_status status =
            ew_graph_unbatch(&section.runtime, graph, sizes.buffer, sizes.shape[0], parts);
        ew_py_leave(&section);
        result = status == EW_OK ? wrap_graphs(parts, sizes.shape[0]) : ew_py_raise(status);
    }
    PyMem_Free(parts);
    return result;
}

/* What a call on one graph gives: any of a new graph, an allocated list, and views. */
typedef struct answer {
    ew_graph *graph;
    ew_tensor ids, views[3];
} answer;

/* As ew_graph_layout, with the columns ascending in each row. */
static ew_status ew_graph_sorted_layout(const ew_runtime *rt, const ew_graph *g, ew_target side,
                                        ew_tensor *views) {
    const ew_layout *layout = NULL;
    EW_TRY(ew_check_side("side", side));
    EW_TRY(ew_graph_sorted(rt, g, side, &layout));
    views[0] = ew_tensor_view(layout->offsets, EW_INT32, 1, &(int64_t){g->counts[side] + 1});
    views[1] = ew_tensor_view(layout->columns, EW_INT32, 1, &g->counts[EW_EDGE]);
    views[2] = ew_tensor_view(layout->edge_ids, EW_INT32, 1, &g->counts[EW_EDGE]);
    return EW_OK;
}

static ew_status ask(const ew_runtime *rt, const char *what, const ew_graph *g, ew_target side,
                     const ew_tensor *x, const ew_tensor *y, answer *a) {
#define CASE(name, ...)                                                                            \
    if (strcmp(what, #name) == 0) return ew_graph_##name(__VA_ARGS__)
    CASE(ends, g, side, &a->views[0]);
    CASE(layout, rt, g, side, &a->views[0], &a->views[1], &a->views[2]);
    CASE(sorted_layout, rt, g, side, a->views);
    CASE(reorder, rt, g);
    CASE(degrees, rt, g, side, &a->ids);
    CASE(incident_edges, rt, g, side, x, &a->ids);
    CASE(find_edges, rt, g, x, y, &a->ids);
    CASE(edges_between, rt, g, x, y, &a->ids);
    CASE(sort, rt, g, side, &a->graph, &a->ids);
    CASE(coalesce, rt, g, &a->graph, &a->ids);
    CASE(slice, rt, g, side, x, &a->graph, &a->ids);
    CASE(subgraph, rt, g, x, y, &a->graph, &a->ids);
    CASE(edge_subgraph, rt, g, x, &a->graph);
    CASE(reverse, rt, g, &a->graph);
    CASE(add_self_loops, rt, g, &a->graph);
    CASE(remove_self_loops, rt, g, &a->graph, &a->ids);
#undef CASE
    return EW_FAIL(EW_ERROR_ARGUMENT, "there is no graph call named '%s'", what);
}

PyObject *ew_py_graph_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("graph_call", count, 5)) return NULL;
    const char *what = PyUnicode_AsUTF8AndSize(args[0], NULL);
    const ew_graph *graph = what ? ew_py_graph(args[1]) : NULL;
    int64_t side;
    if (!graph || !read_count(args[2], &side)) return NULL;
    ew_tensor lists[2] = {0};
    for (int i = 0; i < 2; i++)
        if (args[3 + i] != Py_None && !ew_py_view("ids", args[3 + i], true, &lists[i])) return NULL;
    ew_py_section section;
    if (!ew_py_enter(&section, false)) return NULL;
    answer a = {0};
    ew_status status =
        ask(&section.runtime, what, graph, (ew_target)side, &lists[0], &lists[1], &a);
    ew_py_leave(&section);
    if (status != EW_OK) return ew_py_raise(status);
    if (a.views[1].rank)
        return Py_BuildValue("O(NNN)", Py_None, wrap_ids(args[1], &a.views[0]),
                             wrap_ids(args[1], &a.views[1]), wrap_ids(args[1], &a.views[2]));
    PyObject *new_graph = a.graph ? ew_py_wrap_graph(a.graph) : Py_NewRef(Py_None);
    if (a.views[0].rank) return Py_BuildValue("N(N)", new_graph, wrap_ids(args[1], &a.views[0]));
    if (a.ids.rank) return Py_BuildValue("N(N)", new_graph, wrap_ids(NULL, &a.ids));
    return Py_BuildValue("N()", new_graph);
}

PyObject *ew_py_wrap_list(int32_t *ids, int64_t count) {
    ew_tensor view = ew_tensor_view(ids, EW_INT32, 1, &count);
    return ids ? wrap_ids(NULL, &view) : Py_NewRef(Py_None);
}
