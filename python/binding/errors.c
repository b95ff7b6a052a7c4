/* Between the library's statuses and texts, and Python's exceptions and strings. */
#include "binding.h"

bool ew_py_arity(const char *name, Py_ssize_t count, Py_ssize_t expected) {
    if (count == expected) return true;
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, got %zd", name, expected, count);
    return false;
}

/* A message may hold a path in any encoding, or be cut in the middle of a character. */
static PyObject *decode(const char *text, size_t length) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
}

PyObject *ew_py_last_error(void) { return decode(ew_last_error(), strlen(ew_last_error())); }

bool ew_py_open_page(ew_py_page *page) {
    page->file = open_memstream(&page->text, &page->length);
    return page->file || PyErr_NoMemory();
}

PyObject *ew_py_close_page(ew_py_page *page, bool wanted) {
    (void)fclose(page->file);
    PyObject *text = wanted ? decode(page->text, page->length) : NULL;
    free(page->text);
    return text;
}

PyObject *ew_py_raise(ew_status status) {
    PyObject *message =
        PyErr_Occurred() ? NULL : ew_py_last_error(); /* a callback may have raised */
    if (!message) return NULL;
    PyErr_SetObject(status == EW_ERROR_DTYPE         ? PyExc_TypeError
                    : status == EW_ERROR_MEMORY      ? PyExc_MemoryError
                    : status == EW_ERROR_UNSUPPORTED ? PyExc_NotImplementedError
                    : status == EW_ERROR_DEVICE      ? PyExc_RuntimeError
                    : status == EW_ERROR_FILE        ? PyExc_OSError
                                                     : PyExc_ValueError,
                    message);
    Py_DECREF(message);
    return NULL;
}

PyObject *ew_py_outcome(ew_status status) {
    return status == EW_OK ? Py_NewRef(Py_None) : ew_py_raise(status);
}

const char *ew_py_path(PyObject *bytes) {
    char *path = NULL;
    return PyBytes_AsStringAndSize(bytes, &path, NULL) == 0 ? path : NULL;
}
