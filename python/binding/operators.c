/* Calling any registered operator. The arguments are always: the operator, the graph's handle or
 * None or a place, a tuple of attributes, a bit for each output that is wanted, and then the
 * inputs. */
#include "binding.h"

enum { OPERATOR, GRAPH, ATTRS, WANTED, FIRST_INPUT };

/* Below these sizes a call is over in microseconds, and other Python threads can wait. */
enum { TINY_EDGES = 128, TINY_ELEMENTS = 4096 };

static const char capsule_name[] = "edgewise.operator";

typedef struct invocation {
    ew_call call;
    ew_py_place place;
    ew_tensor inputs[EW_MAX_INPUTS], outputs[EW_MAX_OUTPUTS];
} invocation;

PyObject *ew_py_operator(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("operator", count, 1)) return NULL;
    const char *name = PyUnicode_AsUTF8AndSize(args[0], NULL);
    if (!name) return NULL;
    const ew_operator *op = ew_operator_find(name);
    if (!op) return PyErr_Format(PyExc_ValueError, "there is no operator named %R", args[0]);
    return PyCapsule_New((void *)op, capsule_name, NULL);
}

const ew_operator *ew_py_operator_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, capsule_name);
}

bool ew_py_read_attrs(PyObject *tuple, ew_call *call) {
    for (Py_ssize_t i = 0; call->op->attrs && call->op->attrs[i]; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (item && call->op->attrs[i] == 'i')
            call->attrs[i].i = PyLong_AsLongLong(item);
        else if (item)
            call->attrs[i].f = PyFloat_AsDouble(item);
        if (PyErr_Occurred()) return false;
    }
    return true;
}

static bool infer(PyObject *const *args, Py_ssize_t count, invocation *v) {
    if (count <= FIRST_INPUT) return ew_py_arity("an operator", count, FIRST_INPUT + 1);
    v->call = (ew_call){.op = ew_py_operator_of(args[OPERATOR])};
    const ew_operator *op = v->call.op;
    if (!op || !ew_py_read_attrs(args[ATTRS], &v->call)) return false;
    if (!ew_py_read_place(args[GRAPH], &v->place)) return false;
    if (op->on_graph && !(v->call.graph = ew_py_graph(v->place.graph))) return false;
    for (Py_ssize_t i = 0; i < count - FIRST_INPUT; i++) {
        if (i == EW_MAX_INPUTS || !op->inputs[i])
            return ew_py_arity(op->name, count, FIRST_INPUT + i);
        if (args[FIRST_INPUT + i] == Py_None) continue;
        if (!ew_py_view_on(op->inputs[i], args[FIRST_INPUT + i], v->place.device, &v->inputs[i]))
            return false;
        v->call.inputs[i] = &v->inputs[i];
    }
    ew_status status = ew_call_infer(&v->call, v->outputs);
    return status == EW_OK || ew_py_raise(status);
}

static bool is_tiny(const ew_call *call) {
    int64_t elements = 0;
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        if (call->inputs[i]) elements += ew_tensor_elements(call->inputs[i]);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (call->outputs[i]) elements += ew_tensor_elements(call->outputs[i]);
    return elements <= TINY_ELEMENTS && ew_graph_count(call->graph, EW_EDGE) <= TINY_EDGES;
}

static PyObject *allocate_outputs(PyObject *const *args, invocation *v) {
    const ew_operator *op = v->call.op;
    long wanted = PyLong_AsLong(args[WANTED]) | ((1L << op->required_outputs) - 1);
    int outputs = 0, like = 0;
    while (outputs < EW_MAX_OUTPUTS && op->outputs[outputs]) outputs++;
    while (!v->call.inputs[like]) like++;
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New(outputs);
    for (int i = 0; results && i < outputs; i++) {
        if (wanted >> i & 1 && v->outputs[i].rank) v->call.outputs[i] = &v->outputs[i];
        PyObject *result = v->call.outputs[i] ? ew_py_allocate(args[FIRST_INPUT + like],
                                                               &v->inputs[like], &v->outputs[i])
                                              : Py_NewRef(Py_None);
        if (!result || PyTuple_SetItem(results, i, result) < 0) Py_CLEAR(results);
    }
    return results;
}

PyObject *ew_py_run(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    invocation v;
    if (!infer(args, count, &v)) return NULL;
    PyObject *results = allocate_outputs(args, &v);
    ew_py_section section;
    if (results && ew_py_enter_at(&section, &v.place, is_tiny(&v.call))) {
        ew_status status = ew_call_launch(&section.runtime, &v.call);
        ew_py_leave(&section);
        if (status == EW_OK) return results;
        ew_py_raise(status);
    }
    Py_XDECREF(results);
    return NULL;
}

/* Its arguments are whether a device was found for the tensors, and then the tensors. */
PyObject *ew_py_route(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    int route = count > 0 || ew_py_arity("route", count, 1)
                    ? ew_py_route_of(args + 1, count - 1, args[0] == Py_True)
                    : EW_PY_FAILED;
    return route == EW_PY_FAILED ? NULL : PyLong_FromLong(route);
}
