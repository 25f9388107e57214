// One native call from `kernel[grid](...)` to the device: binds the arguments, computes their key, finds the
// executable and launches it. It knows only launches that Python has made once (frontend/launcher/memo.py); all else,
// errors included, goes back to Python.
#pragma once

#include <unordered_map>

#include "tritium/python/descriptions.h"
#include "tritium/python/journal.h"
#include "tritium/python/scan.h"
#include "tritium/python/watch.h"

namespace tritium {

class Dispatcher {
 public:
  Dispatcher(py::sequence names, py::sequence is_constant, py::dict defaults, py::handle constexpr_type,
             py::handle descriptor_type, py::handle wrapper_type, py::handle note_write)
      : types_{keep(constexpr_type), keep(descriptor_type), keep(wrapper_type), {}, {}},
        slots_(keep(py::dict())),
        note_write_(keep(note_write)) {
    for (size_t index = 0; index < names.size(); ++index) {
      py::object name = names[index];
      PyObject* preset = defaults.contains(name) ? keep(py::object(defaults[name])) : nullptr;
      parameters_.push_back({keep(name), preset, is_constant[index].cast<bool>()});
      py::handle{slots_}[name] = index;
    }
  }

  // Every Python object that this class points to is owned by this one list, which the garbage collector is shown.
  py::list& kept() { return kept_; }

  size_t size() const { return entries_.size(); }

  // `capsule` holds the type's DLPack exchange API, or is None. `functions` is the address of `TorchFunctions`, or 0.
  void add_tensor_type(py::handle type, py::handle capsule, uintptr_t functions) {
    if (types_.find_tensor_type(type.ptr())) return;
    auto* torch = reinterpret_cast<const TorchFunctions*>(functions);
    types_.tensor_types.push_back({keep(type), exchange_api(keep(capsule)), torch});
  }

  void add_scalar_type(py::handle type) {
    if (!types_.is_scalar_type(type.ptr())) types_.scalar_types.push_back(keep(type));
  }

  // From now on, a call that has the key of this one launches `executable` and returns `result`, while `watches` hold.
  // `current_stream(device)` gives its stream, and `allocate(bytes, alignment, stream)` an address and its owner.
  // `written` lists the arguments that are torch's tensors, and that the kernel writes.
  void remember(py::tuple args, py::dict kwargs, std::shared_ptr<LoadedExecutable> executable, py::handle device,
                py::handle current_stream, py::handle allocate, py::handle result, py::tuple watches,
                py::tuple written) {
    std::vector<PyObject*> values;
    for (py::handle value : args) values.push_back(value.ptr());
    for (auto [name, value] : kwargs) {
      if (!py::handle(slots_).contains(name)) py::handle{slots_}[name] = py::len(slots_);
      values.push_back(value.ptr());
    }
    py::list identities;
    Scan scan(types_, &identities);
    PyObject* slots[kMostSlots];
    bool is_known = read(values.data(), args.size(), py::tuple(kwargs).ptr(), slots, scan) || leave_to_python();
    if (!is_known || scan.value_count() != executable->argument_count) return;
    py::tuple owned = py::make_tuple(identities, device, current_stream, allocate, result, watches);
    size_t place = kept_.size();
    if (auto stale = entries_.extract(scan.key())) {
      place = stale.mapped()->place;
    } else {
      kept_.append(py::none());
    }
    auto entry = std::make_shared<Entry>(Entry{std::string(scan.key()), executable, Watches(watches), place,
                                               device.ptr(), current_stream.ptr(), allocate.ptr(), result.ptr()});
    for (py::handle index : written) entry->written.push_back(index.cast<size_t>());
    entries_.emplace(entry->key, entry);
    kept_[place] = owned;
  }

  // The function `dispatch((slow, grid, stream), *args, **kwargs)`. It bypasses pybind11's own, slower, dispatch.
  static py::object entry(py::object self) {
    static PyMethodDef definition{"dispatch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&dispatch)),
                                  METH_FASTCALL | METH_KEYWORDS, nullptr};
    py::tuple bound = py::make_tuple(self, py::capsule(&self.cast<Dispatcher&>()));
    return py::reinterpret_steal<py::object>(PyCFunction_New(&definition, bound.ptr()));
  }

 private:
  static constexpr size_t kMostSlots = 256;  // parameters and options

  struct Parameter {
    PyObject *name, *preset;
    bool is_constant;
  };

  struct Entry {
    std::string key;
    std::shared_ptr<const Executable> executable;
    Watches watches;
    size_t place;  // of the tuple in `kept_` that owns its objects
    PyObject *device, *current_stream, *allocate, *result;
    std::vector<size_t> written = {};
  };

  PyObject* keep(py::handle object) {
    kept_.append(object);
    return object.ptr();
  }

  static PyObject* dispatch(PyObject* bound, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    try {
      if (!count || !PyTuple_Check(args[0]) || PyTuple_GET_SIZE(args[0]) != 3)
        throw std::invalid_argument("dispatch first takes a tuple of a function, a grid and a stream");
      PyObject *slow = PyTuple_GET_ITEM(args[0], 0), *stream = PyTuple_GET_ITEM(args[0], 2);
      auto* self = static_cast<Dispatcher*>(PyCapsule_GetPointer(PyTuple_GET_ITEM(bound, 1), nullptr));
      auto grid = py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(args[0], 1));
      if (PyObject* result = self->repeat(grid, stream, args + 1, count - 1, keywords)) return result;
      // A grid function that has run is not run again.
      std::vector<PyObject*> rest{grid.ptr(), stream};
      rest.insert(rest.end(), args + 1, args + count + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
      return PyObject_Vectorcall(slow, rest.data(), count + 1, keywords);
    } catch (py::error_already_set& error) {
      error.restore();
    } catch (const std::exception& error) {
      if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
  }

  // Gives a new reference; or null, with nothing launched, for a call that Python must handle.
  PyObject* repeat(py::object& grid, PyObject* stream, PyObject* const* args, size_t count, PyObject* keywords) {
    int64_t entered = journal_.now();
    Scan scan(types_);
    PyObject* slots[kMostSlots];
    if (!read(args, count, keywords, slots, scan)) return leave_to_python(), nullptr;
    auto found = entries_.find(scan.key());
    if (found == entries_.end()) return nullptr;
    // Python code runs below, and meanwhile another thread may replace the entry.
    std::shared_ptr<const Entry> held = found->second;
    const Entry& entry = *held;
    auto owned = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(kept_.ptr(), entry.place));
    if (!entry.watches.hold()) return nullptr;

    if (PyCallable_Check(grid.ptr())) grid = checked(PyObject_CallOneArg(grid.ptr(), named(slots).ptr()));
    Grid sizes{1, 1, 1};
    if (!read_grid(grid.ptr(), sizes)) return nullptr;

    auto queue = stream == Py_None ? checked(PyObject_CallOneArg(entry.current_stream, entry.device))
                                   : py::reinterpret_borrow<py::object>(stream);
    uint64_t handle = PyLong_AsUnsignedLongLong(queue.ptr());
    if (PyErr_Occurred()) throw py::error_already_set();
    std::vector<py::tuple> blocks;
    auto allocate = [&](size_t bytes, size_t alignment) {
      return blocks.emplace_back(py::handle(entry.allocate)(bytes, alignment, queue))[0].cast<uint64_t>();
    };
    Call call{sizes, scan.values(), handle};
    int64_t started = journal_.now();
    Choice choice = entry.executable->launch(call, allocate);
    if (choice.objection) return nullptr;
    if (!sizes[0] || !sizes[1] || !sizes[2]) return Py_NewRef(entry.result);
    if (started) {
      const auto& variant = entry.executable->variant(choice.variant);
      journal_.add(entry.result, variant, entry.device, call, scan.value_count(), entered, started);
    }
    for (size_t index : entry.written) {
      PyObject* tensor = scan.tensor(index);
      if (checked(PyObject_GetAttr(tensor, TRITIUM_NAME(requires_grad))).ptr() == Py_True)
        checked(PyObject_CallOneArg(note_write_, tensor));
    }
    return Py_NewRef(entry.result);
  }

  // Binds the call to `slots`, which hold the parameters and then the options that have been seen, and scans them.
  bool read(PyObject* const* args, size_t count, PyObject* keywords, PyObject** slots, Scan& scan) const {
    size_t slot_count = PyDict_GET_SIZE(slots_);
    if (count > parameters_.size() || slot_count > kMostSlots) return false;
    std::fill(std::copy_n(args, count, slots), slots + slot_count, nullptr);
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
      PyObject* found = PyDict_GetItemWithError(slots_, PyTuple_GET_ITEM(keywords, i));
      size_t index = found ? PyLong_AsSize_t(found) : 0;
      if (!found || index < count) return false;
      slots[index] = args[count + i];
    }
    for (size_t index = 0; index < parameters_.size(); ++index) {
      const Parameter& parameter = parameters_[index];
      PyObject* value = slots[index] = slots[index] ? slots[index] : parameter.preset;
      if (!value || !(parameter.is_constant ? scan.add_constant(value) : scan.add_argument(value))) return false;
    }
    for (size_t index = parameters_.size(); index < slot_count; ++index) {
      if (slots[index] && !(scan.add_word(index) && scan.add_constant(slots[index]))) return false;
    }
    return true;
  }

  py::dict named(PyObject* const* slots) const {
    py::dict arguments = dict_for(parameters_.size());
    for (size_t index = 0; index < parameters_.size(); ++index) {
      if (PyDict_SetItem(arguments.ptr(), parameters_[index].name, slots[index])) throw py::error_already_set();
    }
    return arguments;
  }

  // Takes whatever has `__index__`, such as NumPy's integers. That may run Python code, which may change a list.
  static bool read_grid(PyObject* grid, Grid& sizes) {
    if (!PyTuple_Check(grid) && !PyList_Check(grid)) return false;
    Py_ssize_t axis = 0;
    for (; axis < PySequence_Fast_GET_SIZE(grid); ++axis) {
      if (axis == 3) return false;
      auto size = py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(grid, axis));
      if (!to_integer(size, sizes[axis])) return leave_to_python();
    }
    return axis > 0;
  }

  // Python meets the same error, and words it. One such as KeyboardInterrupt would not come again.
  static bool leave_to_python() {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
    PyErr_Clear();
    return false;
  }

  static py::object checked(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  Journal& journal_ = Journal::get();
  py::list kept_;
  KnownTypes types_;
  PyObject* slots_;  // a dict from each keyword to its slot
  PyObject* note_write_;
  std::vector<Parameter> parameters_;
  std::unordered_map<std::string_view, std::shared_ptr<Entry>> entries_;
};

}  // namespace tritium
