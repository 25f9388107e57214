// Checks that the Python state which a kernel was compiled from is as it was. frontend/cache/watches.py has the rules.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <tuple>
#include <vector>

namespace tritium {

namespace py = pybind11;

// Borrows its objects from a sequence of (owner, name, value), which the caller keeps alive.
class Watches {
 public:
  explicit Watches(py::tuple watches) {
    for (py::handle watch : watches) {
      auto [owner, name, value] = watch.cast<std::tuple<py::handle, py::handle, py::handle>>();
      watches_.push_back({owner.ptr(), name.ptr(), value.ptr()});
    }
  }

  // May run Python code, and so let other threads run.
  bool hold() const {
    for (auto& [owner, name, value, held_at] : watches_) {
      uint64_t version = version_of(owner);
      if (version && version == held_at) continue;
      if (!(name == Py_None ? has_contents(owner, value) : look_up(owner, name) == value)) return false;
      held_at = version;
    }
    return true;
  }

 private:
  struct Watch {
    PyObject *owner, *name, *value;
    mutable uint64_t held_at = 0;  // the owner's version when the watch last held
  };

  // A number that changes with a dict's contents (PEP 509), which Python keeps up until 3.12; or else 0.
  static uint64_t version_of([[maybe_unused]] PyObject* owner) {
#if PY_VERSION_HEX < 0x030D0000
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    if (PyDict_CheckExact(owner)) return reinterpret_cast<PyDictObject*>(owner)->ma_version_tag;
#pragma GCC diagnostic pop
#endif
    return 0;
  }

  // Only the address of the result means anything. It is the owner's if the name is absent.
  static PyObject* look_up(PyObject* owner, PyObject* name) {
    if (PyDict_Check(owner)) {
      PyObject* found = PyDict_GetItemWithError(owner, name);
      return found ? found : owner;
    }
    if (PyObject* found = PyObject_GetAttr(owner, name)) return py::reinterpret_steal<py::object>(found).ptr();
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
    bool is_absent = PyErr_ExceptionMatches(PyExc_AttributeError);
    PyErr_Clear();
    return is_absent ? owner : nullptr;
  }

  static bool has_contents(PyObject* owner, PyObject* contents) {
    PyObject** expected = PySequence_Fast_ITEMS(contents);
    Py_ssize_t count = PyTuple_GET_SIZE(contents);
    if (PyList_Check(owner))
      return PyList_GET_SIZE(owner) == count && std::equal(expected, expected + count, PySequence_Fast_ITEMS(owner));
    PyObject *dict = PyType_Check(owner) ? reinterpret_cast<PyTypeObject*>(owner)->tp_dict : owner, *key, *value;
    if (!dict || !PyDict_Check(dict) || 2 * PyDict_GET_SIZE(dict) != count) return false;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value); expected += 2) {
      if (key != expected[0] || value != expected[1]) return false;
    }
    return true;
  }

  std::vector<Watch> watches_;
};

}  // namespace tritium
