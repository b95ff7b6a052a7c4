/* Neighbour search, for Python. A batch's offsets are an int64 array, or None. */
#include "binding.h"

#include "spatial/search.h"

typedef struct point_set {
    ew_tensor positions;
    ew_points points;
} point_set;

static bool read_points(const char *name, PyObject *const *args, ew_device device, point_set *set) {
    ew_py_array offsets;
    if (!ew_py_view_on(name, args[0], device, &set->positions) ||
        !ew_py_read_arrays(args + 1, "?8", &offsets))
        return false;
    set->points = (ew_points){&set->positions, offsets.data, offsets.rows - 1};
    return true;
}

static bool read_lattice(PyObject *const *args, ew_tensor *cells, ew_lattice *lattice) {
    char *axes = NULL;
    Py_ssize_t count = 0;
    if (!ew_py_view("cell", args[0], true, cells) ||
        PyBytes_AsStringAndSize(args[1], &axes, &count) < 0)
        return false;
    *lattice = (ew_lattice){cells, (const uint8_t *)axes, count};
    return true;
}

/* Each part's edges. */
static PyObject *edge_counts(const ew_point_index *index) {
    const int32_t *bounds = index->bounds[EW_DST];
    PyObject *list = PyList_New(index->problem.parts);
    for (int64_t p = 0; list && p < index->problem.parts; p++)
        if (PyList_SetItem(
                list, p,
                PyLong_FromLong(index->offsets[bounds[p + 1]] - index->offsets[bounds[p]])) < 0)
            Py_CLEAR(list);
    return list;
}

static PyObject *fill(const ew_py_place *place, ew_point_index *index, PyObject *like) {
    const ew_search_problem *p = &index->problem;
    ew_tensor view = ew_tensor_view(NULL, p->dtype, 2, (int64_t[]){p->pairs, 3});
    PyObject *shifts =
        p->periodic ? ew_py_allocate(like, index->positions[EW_SRC], &view) : Py_NewRef(Py_None);
    ew_py_section section;
    if (shifts && ew_py_enter_at(&section, place, false)) {
        ew_graph *graph = NULL;
        ew_status status =
            ew_search_fill(&section.runtime, index, p->periodic ? &view : NULL, &graph);
        ew_py_leave(&section);
        if (status == EW_OK)
            return Py_BuildValue("NNN", ew_py_wrap_graph(graph), shifts, edge_counts(index));
        ew_py_raise(status);
    }
    Py_XDECREF(shifts);
    return NULL;
}

static PyObject *search(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { PLACE, SOURCES, QUERIES = SOURCES + 2, CELL = QUERIES + 2, RULE = CELL + 2 };
    ew_py_place place;
    point_set sources, queries;
    ew_tensor cells;
    ew_lattice lattice;
    ew_search s = {&sources.points};
    long long limit;
    int self_loops, nearest;
    if (!ew_py_arity("search", count, RULE + 1) || !ew_py_read_place(args[PLACE], &place) ||
        !read_points("pos", args + SOURCES, place.device, &sources) ||
        (args[QUERIES] != Py_None &&
         !read_points("queries", args + QUERIES, place.device, &queries)) ||
        (args[CELL] != Py_None && !read_lattice(args + CELL, &cells, &lattice)) ||
        !PyArg_ParseTuple(args[RULE], "dLpp", &s.cutoff, &limit, &self_loops, &nearest))
        return NULL;
    s.queries = args[QUERIES] == Py_None ? NULL : &queries.points;
    s.lattice = args[CELL] == Py_None ? NULL : &lattice;
    s.limit = limit, s.self_loops = self_loops, s.nearest = nearest;
    ew_py_section section;
    if (!ew_py_enter_at(&section, &place, false)) return NULL;
    ew_point_index index;
    ew_status status = ew_search_count(&section.runtime, &s, &index);
    ew_py_leave(&section);
    PyObject *result = status == EW_OK ? fill(&place, &index, args[SOURCES]) : ew_py_raise(status);
    ew_index_close(&section.runtime, &index);
    return result;
}

static PyObject *farthest(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { PLACE, POINTS, COUNTS = POINTS + 2, STARTS, IDS };
    ew_py_place place;
    point_set set;
    ew_py_array lists[2];
    ew_tensor ids;
    if (!ew_py_arity("farthest", count, IDS + 1) || !ew_py_read_place(args[PLACE], &place) ||
        !read_points("pos", args + POINTS, place.device, &set) ||
        !ew_py_read_arrays(args + COUNTS, "88", lists) ||
        !ew_py_view_on("ids", args[IDS], place.device, &ids))
        return NULL;
    if (lists[0].rows != (set.points.offsets ? set.points.parts : 1) ||
        lists[1].rows != lists[0].rows || ids.rank != 1 || !ew_tensor_is_dense(&ids, 0))
        return ew_py_misfit("farthest");
    ew_py_section section;
    if (!ew_py_enter_at(&section, &place, false)) return NULL;
    ew_status status =
        ew_pick_farthest(&section.runtime, &set.points, lists[0].data, lists[1].data, &ids);
    ew_py_leave(&section);
    return ew_py_outcome(status);
}

PyMethodDef ew_py_spatial_functions[] = {
    EW_PY_ENTRY(search), EW_PY_ENTRY(farthest), {NULL, NULL, 0, NULL}};
