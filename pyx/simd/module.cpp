// The Python module of one instruction set: `loops()` maps (name, dtype code) to an address.
#include <Python.h>

#include <vector>

#include "common.hpp"

namespace {

struct Entry {
    const char* name;
    int code;
    void* loop;
};

std::vector<Entry>& entries() {
    static std::vector<Entry> all;
    return all;
}

PyObject* loops(PyObject*, PyObject*) {
    PyObject* table = PyDict_New();
    for (const Entry& entry : entries()) {
        if (!table) break;
        PyObject* key = Py_BuildValue("si", entry.name, entry.code);
        PyObject* address = PyLong_FromVoidPtr(entry.loop);
        if (!key || !address || PyDict_SetItem(table, key, address) < 0) Py_CLEAR(table);
        Py_XDECREF(key);
        Py_XDECREF(address);
    }
    return table;
}

PyMethodDef methods[] = {{"loops", loops, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "simd", nullptr, 0, methods};

}  // namespace

void register_loop(const char* name, int code, void* loop) { entries().push_back({name, code, loop}); }

extern "C" __attribute__((visibility("default"))) PyObject* MODULE_INIT() {
    return PyModuleDef_Init(&definition);
}
