// What `heuristics` and `autotune` do at each launch, with no Python frame (frontend/runtime/wrappers.py). Both are
// called as `function((wrapper, grid), *args, **kwargs)`, and call `wrapper.fn[grid]` with more keywords.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "tritium/python/scan.h"
#include "tritium/python/watch.h"

namespace tritium {

class WrappedCall {
 public:
  WrappedCall(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    if (!count || !PyTuple_Check(args[0]) || PyTuple_GET_SIZE(args[0]) != 2)
      throw std::invalid_argument("a wrapped launch first takes a tuple of a wrapper and a grid");
    wrapper = PyTuple_GET_ITEM(args[0], 0), grid = PyTuple_GET_ITEM(args[0], 1), positional = count - 1;
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    values.reserve(count + named + 16), names.reserve(named + 16);
    values.assign(args + 1, args + count + named);
    for (Py_ssize_t i = 0; i < named; ++i) names.push_back(PyTuple_GET_ITEM(keywords, i));
  }

  static py::object checked(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  py::object attribute(PyObject* name) const { return checked(PyObject_GetAttr(wrapper, name)); }

  // The caller keeps both alive.
  void add(PyObject* name, PyObject* value) { names.push_back(name), values.push_back(value); }

  PyObject* pass_to(py::handle function) const {
    py::tuple keywords(names.size());
    for (size_t i = 0; i < names.size(); ++i) PyTuple_SET_ITEM(keywords.ptr(), i, Py_NewRef(names[i]));
    return PyObject_Vectorcall(function.ptr(), values.data(), positional, names.empty() ? nullptr : keywords.ptr());
  }

  PyObject* pass_inwards() const { return pass_to(checked(PyObject_GetItem(attribute(TRITIUM_NAME(fn)).ptr(), grid))); }

  // A Python function of `Body(self, call)`. It bypasses pybind11's own, slower, dispatch.
  template <PyObject* (*Body)(PyObject*, WrappedCall&)>
  static py::object function(py::handle self) {
    auto entry = +[](PyObject* bound, PyObject* const* args, Py_ssize_t count, PyObject* keywords) -> PyObject* {
      try {
        WrappedCall call(args, count, keywords);
        return Body(bound, call);
      } catch (py::error_already_set& error) {
        error.restore();
      } catch (const std::exception& error) {
        if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, error.what());
      }
      return nullptr;
    };
    static PyMethodDef definition{"launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                                  METH_FASTCALL | METH_KEYWORDS, nullptr};
    return checked(PyCFunction_New(&definition, self.ptr()));
  }

  PyObject *wrapper, *grid;
  size_t positional;
  alignas(void*) char room[768];  // Most calls need no more, and so leave the heap alone.
  std::pmr::monotonic_buffer_resource memory{room, sizeof room};
  std::pmr::vector<PyObject*> values{&memory}, names{&memory};
};

inline bool are_interned(py::handle a, py::handle b) {
  auto is_interned = [](PyObject* name) { return PyUnicode_CheckExact(name) && PyUnicode_CHECK_INTERNED(name); };
  return is_interned(a.ptr()) && is_interned(b.ptr());
}

// `Heuristics.run`, for a wrapper whose `arg_names` is a list and whose `values` is a dict.
inline PyObject* apply_heuristics(PyObject*, WrappedCall& call) {
  py::list parameters = call.attribute(TRITIUM_NAME(arg_names));
  py::dict heuristics = call.attribute(TRITIUM_NAME(values));
  py::dict named = dict_for(call.values.size() + 2 + heuristics.size());
  auto set = [&](PyObject* name, PyObject* value) {
    if (PyDict_SetItem(named.ptr(), name, value)) throw py::error_already_set();
  };
  for (size_t i = 0; i < std::min(call.positional, parameters.size()); ++i)
    set(PyList_GET_ITEM(parameters.ptr(), i), call.values[i]);
  set(TRITIUM_NAME(grid), call.grid), set(TRITIUM_NAME(warmup), Py_False);
  for (size_t i = 0; i < call.names.size(); ++i) set(call.names[i], call.values[call.positional + i]);
  std::pmr::vector<py::object> held(&call.memory);
  held.reserve(2 * heuristics.size());
  for (auto [key, function] : heuristics) {
    py::handle name = held.emplace_back(py::reinterpret_borrow<py::object>(key));
    auto heuristic = py::reinterpret_borrow<py::object>(function);
    py::handle value = held.emplace_back(WrappedCall::checked(PyObject_CallOneArg(heuristic.ptr(), named.ptr())));
    set(name.ptr(), value.ptr());
    auto is_name = [&](py::handle other) {
      return name.is(other) || (!are_interned(name, other) && name.equal(other));
    };
    auto given = std::find_if(call.names.begin(), call.names.end(), is_name);
    if (given == call.names.end()) {
      call.add(name.ptr(), value.ptr());
    } else {
      call.values[call.positional + (given - call.names.begin())] = value.ptr();
    }
  }
  return call.pass_inwards();
}

// The configurations that an autotuner has chosen, by a key that is at least as fine as its own.
class Choices {
 public:
  // The values of the arguments that are named in `keyed` enter the key, and of the others only their kinds.
  Choices(py::sequence names, py::frozenset keyed, py::handle constexpr_type, py::handle descriptor_type,
          py::handle wrapper_type)
      : types_{keep(constexpr_type), keep(descriptor_type), keep(wrapper_type), {}, {}}, keyed_(keep(keyed)) {
    for (py::handle name : names) is_keyed_.push_back(keyed.contains(name));
  }

  // Every Python object that this class points to is owned by this one list, which the garbage collector is shown.
  py::list& kept() { return kept_; }

  size_t size() const { return kept_.size(); }

  void add_tensor_type(py::handle type, py::handle capsule, uintptr_t functions) {
    if (types_.find_tensor_type(type.ptr())) return;
    auto* torch = reinterpret_cast<const TorchFunctions*>(functions);
    types_.tensor_types.push_back({keep(type), exchange_api(keep(capsule)), torch});
  }

  void add_scalar_type(py::handle type) {
    if (!types_.is_scalar_type(type.ptr())) types_.scalar_types.push_back(keep(type));
  }

  // From now on, a call of `tuner` that has the key of this one gets `settings`, while `watches` hold.
  void remember(py::handle tuner, py::tuple args, py::dict kwargs, py::handle config, py::dict settings,
                py::tuple watches) {
    py::tuple start = py::make_tuple(tuner, py::none()), keywords(kwargs);
    std::vector<PyObject*> values{start.ptr()};
    for (py::handle value : args) values.push_back(value.ptr());
    for (auto [name, value] : kwargs) values.push_back(value.ptr());
    py::list identities;
    Scan scan(types_, &identities);
    if (!read(WrappedCall(values.data(), 1 + args.size(), keywords.ptr()), scan)) return;
    keep(py::make_tuple(tuner, identities, config, settings, watches));
    auto entry = std::make_shared<Entry>(Entry{std::string(scan.key()), Watches(watches), config.ptr(), settings.ptr()});
    entries_.erase(entry->key);
    entries_.emplace(entry->key, entry);
  }

  // A call that is not known goes to `tuner._launch(grid, *args, **kwargs)`.
  static py::object entry(py::object self) {
    return WrappedCall::function<&Choices::launch>(py::make_tuple(self, py::capsule(&self.cast<Choices&>())));
  }

 private:
  struct Entry {
    std::string key;
    Watches watches;
    PyObject *config, *settings;
  };

  PyObject* keep(py::handle object) {
    kept_.append(object);
    return object.ptr();
  }

  static PyObject* launch(PyObject* bound, WrappedCall& call) {
    auto entry = static_cast<Choices*>(PyCapsule_GetPointer(PyTuple_GET_ITEM(bound, 1), nullptr))->find(call);
    if (!entry || !entry->watches.hold()) {
      call.values.insert(call.values.begin(), call.grid), ++call.positional;
      return call.pass_to(call.attribute(TRITIUM_NAME(_launch)));
    }
    if (PyObject_SetAttr(call.wrapper, TRITIUM_NAME(best_config), entry->config)) throw py::error_already_set();
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(entry->settings, &position, &name, &value);) call.add(name, value);
    return call.pass_inwards();
  }

  // A scan is large, and must not stay on the stack beneath the launch.
  [[gnu::noinline]] std::shared_ptr<const Entry> find(const WrappedCall& call) const {
    Scan scan(types_);
    auto found = read(call, scan) ? entries_.find(scan.key()) : entries_.end();
    return found == entries_.end() ? nullptr : found->second;
  }

  bool read(const WrappedCall& call, Scan& scan) const {
    auto add = [&](PyObject* value, bool is_keyed) {
      return is_keyed ? scan.add_constant(value) : scan.add_kind(value);
    };
    bool is_read = call.positional <= is_keyed_.size() && scan.add_word(reinterpret_cast<uint64_t>(call.wrapper)) &&
                   scan.add_word(call.positional);
    for (size_t i = 0; is_read && i < call.positional; ++i) is_read = add(call.values[i], is_keyed_[i]);
    for (size_t i = 0; is_read && i < call.names.size(); ++i) {
      PyObject* name = call.names[i];
      is_read = scan.add_constant(name) && add(call.values[call.positional + i], PySet_Contains(keyed_, name) == 1);
    }
    // Python meets the same error, and words it. One such as KeyboardInterrupt would not come again.
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
    PyErr_Clear();
    return is_read;
  }

  py::list kept_;
  KnownTypes types_;
  PyObject* keyed_;
  std::vector<bool> is_keyed_;
  std::unordered_map<std::string_view, std::shared_ptr<const Entry>> entries_;
};

}  // namespace tritium
