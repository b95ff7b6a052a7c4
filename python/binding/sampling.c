/* The steps of sampling, for Python. The last argument of each says whether it may use PyTorch's
 * threads, which a loader's background thread may not. */
#include "binding.h"

#include "sample/sample.h"

/* Sets `status` to a call that is made without the GIL, and may use `runtime`. */
#define UNLOCKED(status, call)                                                                     \
    ew_py_section section;                                                                         \
    const ew_runtime *runtime = &section.runtime;                                                  \
    ew_status status = EW_ERROR_ARGUMENT;                                                          \
    if (ew_py_enter(&section, args[count - 1] != Py_True)) {                                       \
        if (!section.released) section.released = PyEval_SaveThread();                             \
        (status) = (call);                                                                         \
        ew_py_leave(&section);                                                                     \
    }

typedef struct adjacency {
    ew_adjacency rows;
    PyObject *weights; /* a tuple with an entry for each relation, or None */
} adjacency;

/* From `Adjacency`, in python/edgewise/sampling/_steps.py. */
static bool read_adjacency(PyObject *tuple, adjacency *read) {
    enum { OFFSETS, COLUMNS, EDGE_IDS, BOUNDS, ARRAYS };
    PyObject *given[ARRAYS];
    ew_py_array a[ARRAYS];
    long long first;
    if (!PyArg_ParseTuple(tuple, "OOOOOL", &given[0], &given[1], &given[2], &given[3],
                          &read->weights, &first) ||
        !ew_py_read_arrays(given, "ii?4?4", a))
        return false;
    read->rows = (ew_adjacency){.first = first,
                                .rows = a[OFFSETS].rows - 1,
                                .edges = a[COLUMNS].rows,
                                .wide = a[COLUMNS].row_bytes == 8,
                                .offsets = a[OFFSETS].data,
                                .columns = a[COLUMNS].data,
                                .edge_ids = a[EDGE_IDS].data,
                                .bounds = a[BOUNDS].data,
                                .relations = a[BOUNDS].data ? (int32_t)a[BOUNDS].rows - 1 : 1};
    return (a[OFFSETS].row_bytes == a[COLUMNS].row_bytes &&
            a[COLUMNS].row_bytes == (read->rows.wide ? 8 : 4) &&
            (!a[EDGE_IDS].data || a[EDGE_IDS].rows == a[COLUMNS].rows) &&
            read->rows.relations > 0) ||
           ew_py_misfit("a sampler");
}

/* None, a tensor, or a mask as an array of bytes. */
static bool read_chances(PyObject *given, int32_t first, int64_t edges, ew_chances *chances) {
    if (given == Py_None) return true;
    if (PyObject_HasAttrString(given, "__array_interface__")) {
        ew_py_array mask;
        if (!ew_py_read_arrays(&given, "r", &mask)) return false;
        *chances = (ew_chances){mask.data, 1, first, .mask = true};
        return (mask.rows == edges && mask.row_bytes == 1) || ew_py_misfit("a sampler");
    }
    ew_tensor weights;
    if (!ew_py_view("weights", given, true, &weights)) return false;
    ew_status status = ew_chances_from(&weights, first, edges, chances);
    return status == EW_OK || ew_py_raise(status);
}

/* Returns what owns them, to be let go after the call. */
static PyObject *add_chances(adjacency *from) {
    ew_adjacency *rows = &from->rows;
    if (from->weights == Py_None) return Py_NewRef(Py_None);
    if (PyTuple_Size(from->weights) != rows->relations) return ew_py_misfit("a sampler");
    Py_ssize_t bytes = rows->relations * (Py_ssize_t)sizeof(ew_chances);
    PyObject *owner = PyBytes_FromStringAndSize(NULL, bytes);
    ew_chances *chances = owner ? memset(PyBytes_AsString(owner), 0, (size_t)bytes) : NULL;
    for (int32_t r = 0; owner && r < rows->relations; r++) {
        int32_t first = rows->bounds ? rows->bounds[r] : 0;
        int64_t edges = rows->bounds ? (int64_t)rows->bounds[r + 1] - first : rows->edges;
        if (!read_chances(PyTuple_GetItem(from->weights, r), first, edges, &chances[r]))
            Py_CLEAR(owner);
    }
    rows->chances = chances;
    return owner;
}

static bool fits(const ew_py_array *optional, int64_t rows) {
    return !optional->data || optional->rows == rows;
}

static PyObject *draw(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { NODES, FANOUTS, KEYS, EXCLUDED, TIMES, UNTIL, ARRAYS };
    adjacency from;
    ew_py_array a[ARRAYS];
    unsigned long long seed;
    int layer, replace, self_loops, edge_ids, node_times, latest;
    if (!ew_py_arity("draw", count, ARRAYS + 3) || !read_adjacency(args[0], &from) ||
        !ew_py_read_arrays(args + 1, "48?4?8?8?8", a) ||
        !PyArg_ParseTuple(args[ARRAYS + 1], "Kippppp", &seed, &layer, &replace, &self_loops,
                          &edge_ids, &node_times, &latest))
        return NULL;
    if (a[FANOUTS].rows != from.rows.relations || !fits(&a[KEYS], from.rows.rows) ||
        !fits(&a[UNTIL], a[NODES].rows))
        return ew_py_misfit("draw");
    ew_draw_rule rule = {a[FANOUTS].data,  seed,          layer,         replace,
                         self_loops,       edge_ids,      a[KEYS].data,  a[EXCLUDED].data,
                         a[EXCLUDED].rows, a[UNTIL].data, a[TIMES].data, a[TIMES].rows,
                         node_times,       latest};
    ew_drawn drawn;
    PyObject *chances = add_chances(&from);
    if (!chances) return NULL;
    UNLOCKED(status, ew_draw(runtime, &from.rows, &rule, a[NODES].data, a[NODES].rows, &drawn));
    Py_DECREF(chances);
    if (status != EW_OK) return ew_py_raise(status);
    int64_t edges = drawn.offsets[a[NODES].rows];
    return Py_BuildValue("NNN", ew_py_wrap_list(drawn.offsets, a[NODES].rows + 1),
                         ew_py_wrap_list(drawn.neighbours, edges),
                         ew_py_wrap_list(drawn.edge_ids, edges));
}

static PyObject *number(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { KNOWN, KNOWN_ROOTS, ITEMS, ITEM_ROOTS, NUMBERS, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("number", count, ARRAYS + 3) || !ew_py_read_arrays(args, "4?44?4!4", a))
        return NULL;
    int64_t bound = PyLong_AsLongLong(args[ARRAYS]);
    if (PyErr_Occurred()) return NULL;
    if (!fits(&a[KNOWN_ROOTS], a[KNOWN].rows) || !fits(&a[ITEM_ROOTS], a[ITEMS].rows) ||
        !a[KNOWN_ROOTS].data != !a[ITEM_ROOTS].data || a[NUMBERS].rows != a[ITEMS].rows ||
        bound < 0 || bound > EW_MAX_COUNT)
        return ew_py_misfit("number");
    ew_node_list known = {a[KNOWN].rows, a[KNOWN].data, a[KNOWN_ROOTS].data}, all;
    ew_node_list items = {a[ITEMS].rows, a[ITEMS].data, a[ITEM_ROOTS].data};
    bool distinct = args[ARRAYS + 1] == Py_True;
    UNLOCKED(status, ew_number(runtime, bound, distinct, &known, &items, a[NUMBERS].data, &all));
    if (status != EW_OK) return ew_py_raise(status);
    return Py_BuildValue("NN", ew_py_wrap_list(all.nodes, all.count),
                         ew_py_wrap_list(all.roots, all.count));
}

/* From `TypedIds`, in the same module. */
static bool read_typed_ids(PyObject *tuple, int64_t count, ew_typed_ids *ids) {
    enum { IDS, BOUNDS, OFFSETS, ORDER, LOCAL, ARRAYS };
    PyObject *given[ARRAYS];
    ew_py_array a[ARRAYS];
    if (!PyArg_ParseTuple(tuple, "OOOOO", &given[0], &given[1], &given[2], &given[3], &given[4]) ||
        !ew_py_read_arrays(given, "44!4!4!8", a))
        return false;
    *ids = (ew_typed_ids){a[IDS].data,     a[BOUNDS].data, (int32_t)a[BOUNDS].rows - 1,
                          a[OFFSETS].data, a[ORDER].data,  a[LOCAL].data};
    return (a[IDS].rows == count && a[ORDER].rows == count && a[LOCAL].rows == count &&
            a[BOUNDS].rows > 0 && a[OFFSETS].rows == a[BOUNDS].rows) ||
           ew_py_misfit("block");
}

static PyObject *block(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_py_array a[2];
    if (!ew_py_arity("block", count, 6) || !ew_py_read_arrays(args, "44", a)) return NULL;
    ew_block_input in = {PyLong_AsLongLong(args[2]), a[0].rows - 1, a[1].rows, a[0].data,
                         a[1].data};
    if (PyErr_Occurred()) return NULL;
    if (in.num_dst < 0 || in.num_src < 0) return ew_py_misfit("block");
    const bool typed = args[3] != Py_None;
    ew_typed_ids sources, edges;
    if (typed && !(read_typed_ids(args[3], in.num_src, &sources) &&
                   read_typed_ids(args[4], in.edges, &edges)))
        return NULL;
    ew_graph *made = NULL;
    UNLOCKED(status, typed ? ew_typed_block_build(runtime, &in, &sources, &edges, &made)
                           : ew_block_build(runtime, &in, &made));
    return status == EW_OK ? ew_py_wrap_graph(made) : ew_py_raise(status);
}

static PyObject *walk(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { STARTS, RELATIONS, STOPS, NODES, EDGE_IDS, ARRAYS };
    adjacency from;
    ew_py_array a[ARRAYS];
    ew_walk_rule rule;
    unsigned long long seed;
    int sorted, stay;
    if (!ew_py_arity("walk", count, ARRAYS + 3) || !read_adjacency(args[0], &from) ||
        !ew_py_read_arrays(args + 1, "4?4?d!8?!8", a) ||
        !PyArg_ParseTuple(args[ARRAYS + 1], "Kddpp", &seed, &rule.p, &rule.q, &sorted, &stay))
        return NULL;
    rule = (ew_walk_rule){a[NODES].row_bytes / 8 - 1,
                          seed,
                          a[RELATIONS].data,
                          a[STOPS].data,
                          rule.p,
                          rule.q,
                          sorted,
                          stay};
    if (rule.length < 0 || a[NODES].rows != a[STARTS].rows || !fits(&a[EDGE_IDS], a[STARTS].rows) ||
        (a[EDGE_IDS].data && a[EDGE_IDS].row_bytes != 8 * rule.length) ||
        !fits(&a[RELATIONS], rule.length) || !fits(&a[STOPS], rule.length))
        return ew_py_misfit("walk");
    PyObject *chances = add_chances(&from);
    if (!chances) return NULL;
    UNLOCKED(status, ew_walk(runtime, &from.rows, &rule, a[STARTS].data, a[STARTS].rows,
                             a[NODES].data, a[EDGE_IDS].data));
    Py_DECREF(chances);
    return ew_py_outcome(status);
}

static PyObject *negatives(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { SOURCES, SRC, DST, ARRAYS };
    adjacency from;
    ew_py_array a[ARRAYS];
    unsigned long long seed;
    long long columns;
    int loops;
    if (!ew_py_arity("negatives", count, ARRAYS + 3) || !read_adjacency(args[0], &from) ||
        !ew_py_read_arrays(args + 1, "?4!8!8", a) ||
        !PyArg_ParseTuple(args[ARRAYS + 1], "LKp", &columns, &seed, &loops))
        return NULL;
    if (a[SRC].rows != a[DST].rows || !fits(&a[SOURCES], a[SRC].rows))
        return ew_py_misfit("negatives");
    ew_negative_rule rule = {columns, seed, loops, a[SOURCES].data};
    UNLOCKED(status,
             ew_draw_negatives(runtime, &from.rows, &rule, a[SRC].rows, a[SRC].data, a[DST].data));
    return ew_py_outcome(status);
}

static PyObject *match(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    adjacency from;
    ew_py_array a[2];
    if (!ew_py_arity("match", count, 4) || !read_adjacency(args[0], &from) ||
        !ew_py_read_arrays(args + 1, "4!8", a))
        return NULL;
    uint64_t seed = PyLong_AsUnsignedLongLong(args[3]);
    if (PyErr_Occurred()) return NULL;
    if (from.rows.first || a[0].rows != from.rows.rows || a[1].rows != from.rows.rows)
        return ew_py_misfit("match");
    PyObject *chances = add_chances(&from);
    if (!chances) return NULL;
    UNLOCKED(status, ((void)runtime, ew_match(&from.rows, a[0].data, seed, a[1].data)));
    Py_DECREF(chances);
    return ew_py_outcome(status);
}

static PyObject *edge_lists(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { OFFSETS, SOURCES, EDGE_IDS, SRC, DST, IDS, ARRAYS };
    ew_py_array a[ARRAYS];
    if (!ew_py_arity("edge_lists", count, ARRAYS + 2) || !ew_py_read_arrays(args, "444!8!8!8", a))
        return NULL;
    ew_edge_lists lists = {a[OFFSETS].rows - 1, PyLong_AsLongLong(args[ARRAYS]),
                           a[OFFSETS].data,     a[SOURCES].data,
                           a[EDGE_IDS].data,    a[SRC].data,
                           a[DST].data,         a[IDS].data};
    if (PyErr_Occurred()) return NULL;
    for (int i = SOURCES; i < ARRAYS; i++)
        if (lists.rows < 0 || a[i].rows != lists.offsets[lists.rows])
            return ew_py_misfit("edge_lists");
    UNLOCKED(status, (ew_write_edge_lists(runtime, lists), EW_OK));
    return ew_py_outcome(status);
}

PyMethodDef ew_py_sampling_functions[] = {
    EW_PY_ENTRY(draw),      EW_PY_ENTRY(number), EW_PY_ENTRY(block),      EW_PY_ENTRY(walk),
    EW_PY_ENTRY(negatives), EW_PY_ENTRY(match),  EW_PY_ENTRY(edge_lists), {NULL, NULL, 0, NULL},
};
