/* Plans and runners in capsules. A runner's capsule keeps its plan's alive. */
#include "binding.h"

#include "plan/plan.h"

static const char plan_name[] = "edgewise.plan", runner_name[] = "edgewise.runner";

static ew_plan *plan_of(PyObject *const *args, Py_ssize_t count, Py_ssize_t expected) {
    return ew_py_arity("a plan's function", count, expected)
               ? PyCapsule_GetPointer(args[0], plan_name)
               : NULL;
}

static void destroy_plan(PyObject *capsule) {
    ew_plan_destroy(PyCapsule_GetPointer(capsule, plan_name));
}

static void destroy_runner(PyObject *capsule) {
    ew_runner_destroy(PyCapsule_GetPointer(capsule, runner_name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

/* Ends a section that began with ew_py_enter. */
static bool went_well(ew_py_section *section, ew_status status) {
    ew_py_leave(section);
    return status == EW_OK || ew_py_raise(status);
}

/* Those that take a device have it as their last argument. */
static bool enter(ew_py_section *section, PyObject *given) {
    ew_py_place place;
    return ew_py_read_place(given, &place) && ew_py_enter_at(section, &place, false);
}

PyObject *ew_py_plan_open(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (!ew_py_arity("plan_open", count, 2)) return NULL;
    const char *path = args[0] == Py_None ? NULL : ew_py_path(args[0]);
    ew_plan *plan = NULL;
    ew_py_section s;
    if (PyErr_Occurred() || !enter(&s, args[1]) ||
        !went_well(&s, path ? ew_plan_load(&s.runtime, path, &plan) : ew_plan_create(NULL, &plan)))
        return NULL;
    PyObject *capsule = PyCapsule_New(plan, plan_name, destroy_plan);
    if (!capsule) ew_plan_destroy(plan);
    return capsule;
}

PyObject *ew_py_plan_add_tensor(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 3);
    if (!plan) return NULL;
    const char *name = args[1] == Py_None ? NULL : PyUnicode_AsUTF8AndSize(args[1], NULL);
    ew_tensor tensor, added;
    if (PyErr_Occurred() || !(name ? ew_py_view_anywhere(name, args[2], &tensor)
                                   : ew_py_view("a constant", args[2], true, &tensor)))
        return NULL;
    ew_status status = name ? ew_plan_add_input(plan, name, &tensor, &added)
                            : ew_plan_add_constant(plan, &tensor, &added);
    return status == EW_OK ? PyLong_FromLong(added.device.index) : ew_py_raise(status);
}

PyObject *ew_py_plan_add_graph(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 2);
    const ew_graph *graph = plan ? ew_py_graph(args[1]) : NULL, *copy = NULL;
    ew_py_section s;
    if (!graph || !ew_py_enter(&s, false) ||
        !went_well(&s, ew_plan_add_graph(&s.runtime, plan, graph, &copy)))
        return NULL;
    return PyLong_FromLongLong(plan->program.graphs.count - 1);
}

static PyObject *add_call(ew_plan *plan, ew_call *call, long long graph, long wanted) {
    if (PyErr_Occurred()) return NULL;
    if (graph >= 0 && graph < plan->program.graphs.count)
        call->graph = plan->program.graphs.at[graph];
    ew_tensor results[EW_MAX_OUTPUTS];
    int64_t first = plan->program.storages.count;
    ew_status status = ew_plan_add_call(plan, call, (uint32_t)wanted, results);
    return status == EW_OK ? PyLong_FromLongLong(first) : ew_py_raise(status);
}

PyObject *ew_py_plan_add_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 6);
    if (!plan) return NULL;
    ew_py_call c;
    PyObject *first = NULL;
    if (ew_py_read_call(args[1], args[3], args[5], plan, (ew_device){EW_DEVICE_CPU}, &c))
        first = add_call(plan, &c.call, PyLong_AsLongLong(args[2]), PyLong_AsLong(args[4]));
    ew_py_free_call(&c);
    return first;
}

PyObject *ew_py_plan_add_output(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 3);
    const char *name = plan ? PyUnicode_AsUTF8AndSize(args[1], NULL) : NULL;
    ew_tensor tensor;
    if (!name || !ew_py_read_symbol(name, args[2], plan, &tensor)) return NULL;
    return ew_py_outcome(ew_plan_add_output(plan, name, &tensor));
}

PyObject *ew_py_plan_compile(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 3);
    ew_plan_limits limits = {0};
    ew_py_section s;
    if (!plan ||
        !PyArg_ParseTuple(args[1], "iii", &limits.streams, &limits.tasks_per_stream,
                          &limits.launches_per_operator) ||
        !enter(&s, args[2]) || !went_well(&s, ew_plan_compile(&s.runtime, plan, &limits)))
        return NULL;
    Py_RETURN_NONE;
}

PyObject *ew_py_plan_save(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 2);
    const char *path = plan ? ew_py_path(args[1]) : NULL;
    ew_py_section s;
    if (!path || !ew_py_enter(&s, false) || !went_well(&s, ew_plan_save(plan, path))) return NULL;
    Py_RETURN_NONE;
}

static PyObject *list_ports(const ew_ports *ports) {
    PyObject *list = PyList_New(0);
    for (int64_t p = 0; list && p < ports->count; p++) {
        const char *name = ports->at[p].name;
        PyObject *port =
            Py_BuildValue("NN", PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace"),
                          ew_py_spec(&ports->at[p].tensor));
        if (!port || PyList_Append(list, port) < 0) Py_CLEAR(list);
        Py_XDECREF(port);
    }
    return list;
}

PyObject *ew_py_plan_ports(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 1);
    return plan ? Py_BuildValue("NN", list_ports(&plan->program.inputs),
                                list_ports(&plan->program.outputs))
                : NULL;
}

PyObject *ew_py_plan_print(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 1);
    ew_py_page p;
    if (!plan || !ew_py_open_page(&p)) return NULL;
    ew_status status = ew_plan_print(plan, p.file);
    return ew_py_close_page(&p, status == EW_OK || ew_py_raise(status));
}

PyObject *ew_py_runner_create(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_plan *plan = plan_of(args, count, 2);
    ew_runner *runner = NULL;
    ew_py_section s;
    if (!plan || !enter(&s, args[1]) || !went_well(&s, ew_runner_create(&s.runtime, plan, &runner)))
        return NULL;
    PyObject *capsule = PyCapsule_New(runner, runner_name, destroy_runner);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(args[0]));
    else
        ew_runner_destroy(runner);
    return capsule;
}

static PyObject *run(ew_runner *runner, const ew_tensor *inputs, const ew_tensor *outputs,
                     bool traced, const ew_py_place *place) {
    ew_py_section s;
    ew_py_page p;
    if (traced && !ew_py_open_page(&p)) return NULL;
    bool ran = ew_py_enter_at(&s, place, false) &&
               went_well(&s, traced ? ew_runner_trace(&s.runtime, runner, inputs, outputs, p.file)
                                    : ew_runner_run(&s.runtime, runner, inputs, outputs));
    return traced ? ew_py_close_page(&p, ran) : ran ? Py_NewRef(Py_None) : NULL;
}

PyObject *ew_py_runner_run(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    ew_runner *runner =
        ew_py_arity("runner_run", count, 4) ? PyCapsule_GetPointer(args[0], runner_name) : NULL;
    ew_py_place place;
    if (!runner || !ew_py_read_place(args[3], &place)) return NULL;
    const ew_plan *plan = PyCapsule_GetPointer(PyCapsule_GetContext(args[0]), plan_name);
    int64_t inputs = plan->program.inputs.count, total = inputs + plan->program.outputs.count;
    ew_tensor *tensors = PyMem_Calloc((size_t)total + 1, sizeof *tensors);
    if (!tensors) return PyErr_NoMemory();
    bool read = true;
    for (int64_t t = 0; read && t < total; t++) {
        PyObject *tensor = PyTuple_GetItem(args[1], t);
        read = tensor && ew_py_view_on(t < inputs ? plan->program.inputs.at[t].name : "an output",
                                       tensor, place.device, &tensors[t]);
        if (read && t >= inputs && !place.backend)
            ew_advise_fresh(tensors[t].buffer, ew_tensor_bytes(&tensors[t]));
    }
    PyObject *result =
        read ? run(runner, tensors, tensors + inputs, args[2] == Py_True, &place) : NULL;
    PyMem_Free(tensors);
    return result;
}
