/* NumPy arrays, for the loops that a loader's background thread runs without PyTorch. */
#include "binding.h"

/* `type` is NumPy's kind and size, such as "i4", or its start. */
static bool describe(PyObject *interface, const char *type, bool written, ew_py_array *a) {
    PyObject *shape = PyDict_GetItemString(interface, "shape"),
             *data = PyDict_GetItemString(interface, "data");
    const char *found = PyUnicode_AsUTF8AndSize(PyDict_GetItemString(interface, "typestr"), NULL);
    if (!found) return false;
    if (strncmp(found + 1, type, strlen(type)) != 0 || PyTuple_Size(shape) < 1 ||
        PyDict_GetItemString(interface, "strides") != Py_None ||
        (written && PyTuple_GetItem(data, 1) == Py_True)) {
        PyErr_Format(PyExc_TypeError, "expected a dense array of %s, got %R", *type ? type : "rows",
                     interface);
        return false;
    }
    *a = (ew_py_array){PyLong_AsVoidPtr(PyTuple_GetItem(data, 0)),
                       PyLong_AsLongLong(PyTuple_GetItem(shape, 0)), strtol(found + 2, NULL, 10)};
    for (Py_ssize_t d = 1; d < PyTuple_Size(shape); d++)
        a->row_bytes *= PyLong_AsLongLong(PyTuple_GetItem(shape, d));
    return !PyErr_Occurred();
}

bool ew_py_read_arrays(PyObject *const *args, const char *kinds, ew_py_array *arrays) {
    static const char letters[] = "48idr", *const types[] = {"i4", "i8", "i", "f8", ""};
    for (int i = 0; *kinds; i++, kinds++) {
        bool optional = *kinds == '?';
        kinds += optional;
        bool written = *kinds == '!';
        kinds += written;
        arrays[i] = (ew_py_array){0};
        if (optional && args[i] == Py_None) continue;
        const char *type = types[strchr(letters, *kinds) - letters];
        PyObject *interface = PyObject_GetAttrString(args[i], "__array_interface__");
        bool read = interface && describe(interface, type, written, &arrays[i]);
        Py_XDECREF(interface);
        if (!read) return false;
    }
    return true;
}

PyObject *ew_py_misfit(const char *name) {
    return PyErr_Format(PyExc_ValueError, "the arrays given to %s do not fit each other", name);
}
