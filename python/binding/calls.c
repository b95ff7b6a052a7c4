/* Calls in their general form, with variadic inputs, for users' operators and for plans. An input
 * is None, a tensor, or for a variadic one a list; in a plan a tensor is (storage, offset, like).
 */
#include "binding.h"

bool ew_py_read_symbol(const char *name, PyObject *object, ew_plan *plan, ew_tensor *view) {
    int storage = 0;
    long long offset = 0;
    PyObject *like = NULL;
    if (!PyArg_ParseTuple(object, "iLO", &storage, &offset, &like) ||
        !ew_py_view_anywhere(name, like, view))
        return false;
    view->device = (ew_device){EW_DEVICE_PLAN, storage};
    view->buffer = plan;
    view->offset = offset;
    return true;
}

static bool read_input(PyObject *input, ew_plan *plan, ew_device device, int i, ew_py_call *c) {
    const ew_operator *op = c->call.op;
    bool variadic = ew_is_variadic(op, i);
    Py_ssize_t count = variadic ? PyList_Size(input) : 1;
    if (count < 0) return false;
    c->tensors[i] = PyMem_Calloc((size_t)count + 1, sizeof(ew_tensor));
    if (!c->tensors[i]) return PyErr_NoMemory();
    c->call.inputs[i] = c->tensors[i];
    c->call.input_counts[i] = (int32_t)count;
    for (Py_ssize_t item = 0; item < count; item++) {
        PyObject *tensor = variadic ? PyList_GetItem(input, item) : input;
        if (plan ? !ew_py_read_symbol(op->inputs[i], tensor, plan, &c->tensors[i][item])
                 : !ew_py_view_on(op->inputs[i], tensor, device, &c->tensors[i][item]))
            return false;
    }
    return true;
}

bool ew_py_read_call(PyObject *op, PyObject *attrs, PyObject *inputs, ew_plan *plan,
                     ew_device device, ew_py_call *c) {
    *c = (ew_py_call){.call.op = ew_py_operator_of(op)};
    if (!c->call.op || !ew_py_read_attrs(attrs, &c->call)) return false;
    for (int i = 0; i < EW_MAX_INPUTS && c->call.op->inputs[i]; i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        if (!input || (input != Py_None && !read_input(input, plan, device, i, c))) return false;
    }
    return true;
}

void ew_py_free_call(ew_py_call *c) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) PyMem_Free(c->tensors[i]);
}

static PyObject *invoke(ew_call own, const ew_py_place *place, PyObject *allocate) {
    ew_call *call = &own;
    ew_tensor outputs[EW_MAX_OUTPUTS];
    ew_status status = ew_call_infer(call, outputs);
    if (status != EW_OK) return ew_py_raise(status);
    PyObject *results = PyList_New(0);
    for (int i = 0; results && i < EW_MAX_OUTPUTS; i++) {
        if (!outputs[i].rank) continue;
        PyObject *tensor = PyObject_CallFunction(allocate, "(N)", ew_py_spec(&outputs[i]));
        if (!tensor || !ew_py_view_on("an output", tensor, place->device, &outputs[i]) ||
            PyList_Append(results, tensor) < 0)
            Py_CLEAR(results);
        Py_XDECREF(tensor);
        call->outputs[i] = &outputs[i];
    }
    ew_py_section section;
    if (results && ew_py_enter_at(&section, place, false)) {
        status = ew_invoke(&section.runtime, call);
        ew_py_leave(&section);
        if (status == EW_OK) return results;
        ew_py_raise(status);
    }
    Py_XDECREF(results);
    return NULL;
}

PyObject *ew_py_invoke(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_py_place place;
    if (!ew_py_arity("invoke", count, 5) || !ew_py_read_place(args[1], &place)) return NULL;
    ew_py_call c;
    bool read = ew_py_read_call(args[0], args[2], args[3], NULL, place.device, &c) &&
                (!c.call.op->on_graph || (c.call.graph = ew_py_graph(place.graph)));
    PyObject *results = read ? invoke(c.call, &place, args[4]) : NULL;
    ew_py_free_call(&c);
    return results;
}

static PyObject *names_of(const char *const *names, int most) {
    int count = 0;
    while (count < most && names[count]) count++;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        if (PyTuple_SetItem(tuple, i, PyUnicode_FromString(names[i])) < 0) Py_CLEAR(tuple);
    return tuple;
}

PyObject *ew_py_describe(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const ew_operator *op = ew_py_arity("describe", count, 1) ? ew_py_operator_of(args[0]) : NULL;
    if (!op) return NULL;
    static const ew_operator none;
    const ew_operator *built_in = ew_is_custom(op) ? &none : op;
    return Py_BuildValue("NsNINIINiNI", PyBool_FromLong(op->on_graph), op->attrs ? op->attrs : "",
                         names_of(built_in->attr_names, EW_MAX_ATTRS), built_in->size_attrs,
                         names_of(op->inputs, EW_MAX_INPUTS), op->optional_inputs,
                         op->variadic_inputs, names_of(op->outputs, EW_MAX_OUTPUTS),
                         op->required_outputs, PyBool_FromLong(op->variadic_output),
                         built_in->saved_outputs);
}

/* For a tracer: a built-in operator's checks and shapes, where sizes may be symbolic. */
PyObject *ew_py_infer(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_graph graph = {0};
    ew_tensor inputs[EW_MAX_INPUTS], outputs[EW_MAX_OUTPUTS] = {0};
    ew_call call = {ew_py_arity("infer", count, 4) ? ew_py_operator_of(args[0]) : NULL, &graph};
    if (!call.op || !ew_py_read_attrs(args[2], &call) ||
        !PyArg_ParseTuple(args[1], "LLL", &graph.counts[EW_SRC], &graph.counts[EW_DST],
                          &graph.counts[EW_EDGE]))
        return NULL;
    for (int i = 0; i < EW_MAX_INPUTS && call.op->inputs[i]; i++) {
        PyObject *input = PyTuple_GetItem(args[3], i);
        if (input == Py_None && call.op->optional_inputs >> i & 1) continue;
        if (!input || !ew_py_read_spec(call.op->inputs[i], input, &inputs[i])) return NULL;
        call.inputs[i] = &inputs[i];
    }
    ew_status status = call.op->infer(&call, outputs);
    PyObject *specs = status == EW_OK ? PyTuple_New(EW_MAX_OUTPUTS) : ew_py_raise(status);
    for (int i = 0; specs && i < EW_MAX_OUTPUTS; i++)
        if (PyTuple_SetItem(specs, i, ew_py_spec(&outputs[i])) < 0) Py_CLEAR(specs);
    return specs;
}

PyObject *ew_py_load_operators(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *path = ew_py_arity("load_operators", count, 1) ? ew_py_path(args[0]) : NULL;
    return path ? ew_py_outcome(ew_operator_load(path)) : NULL;
}
