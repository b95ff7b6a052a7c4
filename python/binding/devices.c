/* Devices for Python. A *place* is (a device's capsule, a graph's handle or None), and is
 * accepted wherever a graph's handle is. The stream and memory come from the capsule's owner, a
 * Python object. */
#include "binding.h"

#include "call/resident.h"

static const char capsule_name[] = "edgewise.device";

static PyObject *call_owner(void *owner, const char *method, void *first, void *stream) {
    return PyObject_CallMethod(owner, method, "NN", PyLong_FromVoidPtr(first),
                               PyLong_FromVoidPtr(stream));
}

/* The library calls these without the GIL. If this one fails, its exception is the call's. */
static void *allocate(void *owner, size_t bytes, void *stream) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyErr_Occurred()
                           ? NULL
                           : PyObject_CallMethod(owner, "allocate", "nN", (Py_ssize_t)bytes,
                                                 PyLong_FromVoidPtr(stream));
    void *address = result ? PyLong_AsVoidPtr(result) : NULL;
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return address;
}

/* The other two may come while an exception is on its way, and must not be cut short. A Ctrl-C that
 * lands in one is put off until it has been done. */
static void tell_owner(void *owner, const char *method, void *buffer, void *stream) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback, *result;
    PyErr_Fetch(&type, &value, &traceback);
    bool interrupted = false;
    while (!(result = call_owner(owner, method, buffer, stream)) &&
           PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        interrupted = true;
    }
    if (!result) PyErr_WriteUnraisable(owner);
    Py_XDECREF(result);
    if (interrupted) PyErr_SetInterrupt();
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
}

static void release(void *owner, void *buffer) { tell_owner(owner, "release", buffer, NULL); }
static void share(void *owner, void *buffer, void *stream) {
    tell_owner(owner, "share", buffer, stream);
}

bool ew_py_read_place(PyObject *given, ew_py_place *place) {
    *place = (ew_py_place){.graph = given};
    if (!PyTuple_Check(given)) return true;
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(given, "OO", &capsule, &place->graph)) return false;
    place->backend = PyCapsule_GetPointer(capsule, capsule_name);
    if (!place->backend) return false;
    place->device = place->backend->accelerator->device;
    place->owner = PyCapsule_GetContext(capsule);
    return !PyErr_Occurred();
}

bool ew_py_enter_at(ew_py_section *section, const ew_py_place *place, bool tiny) {
    if (!place->backend) return ew_py_enter(section, tiny);
    PyObject *handle = PyObject_CallMethod(place->owner, "stream", NULL);
    void *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    if (PyErr_Occurred()) return false;
    *section = (ew_py_section){{place->backend, 1, .stream = stream,
                                .device_allocator = {allocate, release, share, place->owner}},
                               PyEval_SaveThread()};
    return true;
}

static const char *name_of(const char *function, PyObject *const *args, Py_ssize_t count,
                           Py_ssize_t expected) {
    return ew_py_arity(function, count, expected) ? PyUnicode_AsUTF8AndSize(args[0], NULL) : NULL;
}

/* The owner is kept for good, for graphs may outlive the capsule. */
PyObject *ew_py_device_open(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *name = name_of("device_open", args, count, 2);
    if (!name) return NULL;
    ew_runtime runtime = {0};
    ew_status status = ew_runtime_set_backend(&runtime, name);
    if (status != EW_OK) return ew_py_raise(status);
    if (!runtime.backend->accelerator)
        return PyErr_Format(PyExc_ValueError, "%s is no device", name);
    PyObject *capsule = PyCapsule_New((void *)runtime.backend, capsule_name, NULL);
    if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(args[1]));
    return capsule;
}

static PyObject *addresses_of(const ew_resident *resident) {
    return Py_BuildValue("NNN", PyLong_FromVoidPtr(resident->arrays[0]),
                         PyLong_FromVoidPtr(resident->arrays[1]),
                         PyLong_FromVoidPtr(resident->arrays[2]));
}

static PyObject *survey_of(const ew_resident *ends, int side) {
    const ew_survey *s = &ends->surveys[side];
    return Py_BuildValue("LLN", (long long)s->longest, (long long)s->reached,
                         PyBool_FromLong(s->sorted));
}

PyObject *ew_py_device_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *what = name_of("device_call", args, count, 2);
    ew_py_place place;
    if (!what || !ew_py_read_place(args[1], &place)) return NULL;
    if (!place.backend) return PyErr_Format(PyExc_TypeError, "a place must be a tuple");
    const ew_graph *graph = strcmp(what, "self_test") == 0 ? NULL : ew_py_graph(place.graph);
    ew_py_section s;
    if (PyErr_Occurred() || !ew_py_enter_at(&s, &place, false)) return NULL;
    const ew_resident *resident = NULL;
    const bool surveys = strcmp(what, "surveys") == 0;
    int part = surveys || strcmp(what, "ends") == 0 ? EW_PART_ENDS
               : strcmp(what, "csr") == 0           ? EW_SRC
                                                    : EW_DST;
    ew_status status =
        !graph ? place.backend->accelerator->self_test(&s.runtime, place.backend->accelerator)
        : strcmp(what, "prepare") == 0 ? ew_graph_prepare(&s.runtime, graph)
                                       : ew_graph_resident(&s.runtime, graph, part, &resident);
    ew_py_leave(&s);
    if (status != EW_OK || !resident) return ew_py_outcome(status);
    return surveys ? Py_BuildValue("NN", survey_of(resident, EW_SRC), survey_of(resident, EW_DST))
                   : addresses_of(resident);
}

PyObject *ew_py_devices(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)args, (void)count;
    PyObject *kinds = PyList_New(0);
    for (int d = 0; kinds && ew_driver_at(d); d++) {
        int32_t found = ew_device_count(ew_driver_at(d)->kind);
        PyObject *kind = Py_BuildValue("siN", ew_driver_at(d)->name, found,
                                       found ? PyUnicode_FromString("") : ew_py_last_error());
        if (!kind || PyList_Append(kinds, kind) < 0) Py_CLEAR(kinds);
        Py_XDECREF(kind);
    }
    return kinds;
}

PyObject *ew_py_device_print(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *name = name_of("device_print", args, count, 1);
    ew_py_page page;
    if (!name || !ew_py_open_page(&page)) return NULL;
    ew_status status = ew_device_print(name, page.file);
    return ew_py_close_page(&page, status == EW_OK || ew_py_raise(status));
}

PyObject *ew_py_device_check(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    const char *name = name_of("device_check", args, count, 1);
    ew_py_section s;
    if (!name || !ew_py_enter(&s, false)) return NULL;
    int64_t compared = 0;
    ew_status status = ew_runtime_set_backend(&s.runtime, name);
    if (status == EW_OK) status = ew_device_check(&s.runtime, &compared);
    ew_py_leave(&s);
    return status == EW_OK ? PyLong_FromLongLong(compared) : ew_py_raise(status);
}
