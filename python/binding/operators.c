/* Calling any registered operator. The arguments are always: the operator, the graph's handle or
 * None or a place, a tuple of attributes, a bit for each output that is wanted, and then the
 * inputs. */
#include "binding.h"

enum { OPERATOR, GRAPH, ATTRS, WANTED, FIRST_INPUT };

/* Below these sizes a call is over in microseconds, and other Python threads can wait. */
enum { TINY_EDGES = 128, TINY_ELEMENTS = 4096 };

/* If an operator's last input is variadic, its items are all the arguments that are left. */
enum { MOST_TENSORS = EW_MAX_INPUTS + EW_MAX_STEP_INPUTS };

static const char capsule_name[] = "edgewise.operator";

typedef struct invocation {
    ew_call call;
    ew_py_place place;
    ew_tensor inputs[MOST_TENSORS], outputs[EW_MAX_OUTPUTS];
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

static const ew_step *steps_of(PyObject *bytes) {
    char *data = NULL;
    Py_ssize_t size = 0, step = sizeof(ew_step);
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return NULL;
    const ew_step *steps = (const ew_step *)data;
    if (size && size % step == 0 && (uintptr_t)data % _Alignof(ew_step) == 0 &&
        steps[size / step - 1].op == EW_STEP_END)
        return steps;
    PyErr_SetString(PyExc_ValueError, "a program must be whole steps, of which the last ends it");
    return NULL;
}

PyObject *ew_py_message_gradient(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const ew_step *steps = ew_py_arity("message_gradient", count, 3) ? steps_of(args[0]) : NULL;
    if (!steps) return NULL;
    uint64_t given = PyLong_AsUnsignedLongLong(args[1]),
             wanted = PyLong_AsUnsignedLongLong(args[2]);
    if (PyErr_Occurred()) return NULL;
    ew_step gradient[EW_MAX_STEPS];
    ew_status status = ew_message_gradient(steps, (uint32_t)given, wanted, gradient);
    if (status != EW_OK) return ew_py_raise(status);
    return PyBytes_FromStringAndSize((char *)gradient,
                                     ew_steps_bytes(gradient) + (Py_ssize_t)sizeof *gradient);
}

bool ew_py_read_attrs(PyObject *tuple, ew_call *call) {
    for (Py_ssize_t i = 0; call->op->attrs && call->op->attrs[i]; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (item && call->op->attrs[i] == 'i')
            call->attrs[i].i = PyLong_AsLongLong(item);
        else if (item && call->op->attrs[i] == 's')
            call->attrs[i].steps = steps_of(item);
        else if (item)
            call->attrs[i].f = PyFloat_AsDouble(item);
        if (PyErr_Occurred()) return false;
    }
    return true;
}

static bool infer(PyObject *const *args, Py_ssize_t count, invocation *v) {
    if (count <= FIRST_INPUT) {
        ew_py_arity("an operator", count, FIRST_INPUT + 1);
        return false;
    }
    v->call = (ew_call){.op = ew_py_operator_of(args[OPERATOR])};
    const ew_operator *op = v->call.op;
    if (!op || !ew_py_read_attrs(args[ATTRS], &v->call)) return false;
    if (!ew_py_read_place(args[GRAPH], &v->place)) return false;
    if (op->on_graph && !(v->call.graph = ew_py_graph(v->place.graph))) return false;
    for (int i = 0, input = 0; i < count - FIRST_INPUT; i++) {
        if (i > 0 && !ew_is_variadic(op, input)) input++;
        if (i == MOST_TENSORS || input == EW_MAX_INPUTS || !op->inputs[input])
            return ew_py_arity(op->name, count, FIRST_INPUT + i);
        if (args[FIRST_INPUT + i] == Py_None && !ew_is_variadic(op, input)) continue;
        if (!ew_py_view_on(op->inputs[input], args[FIRST_INPUT + i], v->place.device,
                           &v->inputs[i]))
            return false;
        v->call.inputs[input] = &v->inputs[input];
        v->call.input_counts[input]++;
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
    uint32_t made = ew_outputs_made(op, v->outputs, (uint32_t)PyLong_AsLong(args[WANTED]));
    int outputs = 0, like = 0;
    while (outputs < EW_MAX_OUTPUTS && (op->outputs[outputs] || v->outputs[outputs].rank))
        outputs++;
    while (!v->call.inputs[like]) like++;
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New(outputs);
    for (int i = 0; results && i < outputs; i++) {
        if (made >> i & 1) v->call.outputs[i] = &v->outputs[i];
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
