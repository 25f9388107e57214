// Reads a call's arguments: their values, and a key that tells apart any two calls that Python would treat differently
// (frontend/launcher/specialize.py). Whatever is not understood here enters the key by its identity.
#pragma once

#include <cstring>
#include <string_view>

#include "tritium/expressions.h"
#include "tritium/python/memory.h"

namespace tritium {

// The Python types that have a meaning in a scan. Their owner keeps them alive.
struct KnownTypes {
  PyObject* constexpr_type;
  PyObject* descriptor_type;
  PyObject* wrapper_type;  // what `reinterpret` gives
  std::vector<TensorType> tensor_types;
  std::vector<PyObject*> scalar_types;  // NumPy's, whose `item()` gives a Python number

  bool is_scalar_type(PyObject* type) const { return std::count(scalar_types.begin(), scalar_types.end(), type); }

  const TensorType* find_tensor_type(PyObject* type) const {
    auto found =
        std::find_if(tensor_types.begin(), tensor_types.end(), [&](auto& known) { return known.type == type; });
    return found == tensor_types.end() ? nullptr : &*found;
  }
};

// Each method that adds to the scan gives false if the call must be left to Python; an exception may then be set.
class Scan {
 public:
  // `identities`, if given, receives every object whose address enters the key.
  explicit Scan(const KnownTypes& types, py::list* identities = nullptr) : types_(types), identities_(identities) {}

  std::string_view key() const { return {reinterpret_cast<const char*>(key_), key_size_ * sizeof(uint64_t)}; }
  const Argument* values() const { return values_; }
  PyObject* tensor(size_t index) const { return tensors_[index]; }
  size_t value_count() const { return value_count_; }

  bool add_word(uint64_t word) {
    if (key_size_ == std::size(key_)) return false;
    key_[key_size_++] = word;
    return true;
  }

  // An argument that is known at compile time.
  bool add_constant(PyObject* value) {
    if (PyLong_CheckExact(value)) {
      int overflow;
      int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
      return !overflow && add_word(kInteger) && add_word(number);
    }
    if (PyFloat_CheckExact(value)) {
      uint64_t bits;
      double number = PyFloat_AS_DOUBLE(value);
      std::memcpy(&bits, &number, sizeof bits);
      return add_word(kFloat) && add_word(bits);
    }
    if (PyTuple_Check(value)) return add_tuple(value, &Scan::add_constant);
    if (type_of(value) == types_.constexpr_type) {
      py::object inner = attribute(value, TRITIUM_NAME(value));
      return inner && add_constant(inner.ptr());
    }
    if (types_.is_scalar_type(type_of(value))) return add_item(value, &Scan::add_constant);
    if (!PyUnicode_CheckExact(value)) return add_identity(value);
    Py_INCREF(value);
    PyUnicode_InternInPlace(&value);
    return add_identity(py::reinterpret_steal<py::object>(value).ptr());
  }

  // An argument that is passed at run time, unless its kind makes it a constant.
  bool add_argument(PyObject* value) {
    if (auto* known = types_.find_tensor_type(type_of(value))) return add_tensor(value, *known);
    if (PyLong_CheckExact(value)) return add_integer(value, false);
    if (PyFloat_CheckExact(value))
      return add_word(kRuntimeFloat) && add_value(Argument::of_real(PyFloat_AS_DOUBLE(value)));
    if (PyBool_Check(value)) return add_word(kRuntimeBool) && add_value(Argument::of_integer(value == Py_True));
    if (PyTuple_Check(value)) return add_tuple(value, &Scan::add_argument);
    if (PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(types_.descriptor_type)))
      return add_descriptor(value);
    if (type_of(value) == types_.wrapper_type) return add_wrapper(value);
    if (types_.is_scalar_type(type_of(value))) return add_item(value, &Scan::add_argument);
    return add_constant(value);
  }

  // An argument of which a tuner asks only the kind: of a tensor, the type of its elements and its device.
  bool add_kind(PyObject* value) {
    const TensorType* known = types_.find_tensor_type(type_of(value));
    if (!known || !known->functions) return add_argument(value);
    const TorchFunctions& torch = *known->functions;
    const void* own = torch.within(value);
    uint32_t format;
    int32_t type, index;
    if (torch.dtype(own, &format) || torch.device_type(own, &type) || torch.device_index(own, &index)) return false;
    return add_word(kKind | uint64_t(format) << 32) && add_word(uint64_t(type) << 32 | uint32_t(index));
  }

 private:
  static constexpr size_t kMostValues = 256;

  // A word that starts an item is an object's address, or has one of these odd tags in its low byte.
  enum : uint64_t { kInteger = 1, kFloat = 3, kRuntimeInteger = 5, kRuntimeFloat = 7, kRuntimeBool = 9 };
  enum : uint64_t { kTensor = 11, kKind = 13 };

  static PyObject* type_of(PyObject* value) { return reinterpret_cast<PyObject*>(Py_TYPE(value)); }

  // 0 for a multiple of 16.
  static uint64_t lowest_bit(uint64_t number) { return number & -number & 15; }

  bool add_value(const Argument& value) {
    if (value_count_ == kMostValues) return false;
    values_[value_count_++] = value;
    return true;
  }

  bool add_identity(PyObject* value) {
    if (identities_) identities_->append(py::handle(value));
    return add_word(reinterpret_cast<uint64_t>(value));
  }

  bool add_item(PyObject* scalar, bool (Scan::*add)(PyObject*)) {
    py::object item = call_method(scalar, TRITIUM_NAME(item));
    return item && type_of(item.ptr()) != type_of(scalar) && (this->*add)(item.ptr());
  }

  bool add_tuple(PyObject* tuple, bool (Scan::*add)(PyObject*)) {
    bool added = add_identity(type_of(tuple)) && add_word(PyTuple_GET_SIZE(tuple));
    for (Py_ssize_t i = 0; added && i < PyTuple_GET_SIZE(tuple); ++i) added = (this->*add)(PyTuple_GET_ITEM(tuple, i));
    return added;
  }

  // The key holds the types that the integer fits, whether it is 1, and whether 16 divides it. For a descriptor's
  // stride, whose alignment in bytes depends on the elements, it holds the lowest bit that is set below 16.
  bool add_integer(PyObject* value, bool is_stride) {
    int overflow;
    int64_t n = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) return false;
    uint64_t range = (n >= INT32_MIN) + (n >= 0) + (n > INT32_MAX) + (n > UINT32_MAX);
    uint64_t alignment = is_stride ? lowest_bit(n) : n % 16 != 0;
    return add_word(kRuntimeInteger | range << 8 | alignment << 16 | uint64_t(n == 1) << 24) &&
           add_value(Argument::of_integer(n));
  }

  // Whatever the size of an element, this says whether so many bytes hold more than 2^31 of them.
  static uint64_t size_class(int64_t bytes) {
    uint64_t found = 0;
    while (found < 4 && bytes > int64_t{1} << (31 + found)) ++found;
    return found;
  }

  bool add_tensor(PyObject* tensor, TensorType type) {
    Memory memory{free_steps_, std::end(steps_)};
    if (!(is_array(tensor) ? read_array(tensor, memory) : read_tensor(tensor, type, memory))) return false;
    if (value_count_ == kMostValues) return false;
    free_steps_ = memory.room, tensors_[value_count_] = tensor;
    uint64_t sizes = size_class(memory.storage_bytes), alignment = lowest_bit(memory.address);
    alignment = !memory.address ? 16 : memory.is_aligned ? alignment != 0 : alignment;
    if (sizes) sizes |= size_class(memory.view.size()) << 4;
    // Two classes may have one `dtype` and yet be treated differently: only a tensor of torch's has autograd.
    return add_word(kTensor | alignment << 8 | sizes << 16 | uint64_t(memory.place) << 32) &&
           (memory.dtype ? add_identity(memory.dtype.ptr()) && add_identity(type.type) : add_word(memory.format)) &&
           add_value(Argument::of_tensor(memory.address, memory.view, memory.storage_bytes));
  }

  // The tensor within a descriptor or a wrapper.
  bool add_base(PyObject* owner) {
    py::object base = attribute(owner, TRITIUM_NAME(base));
    if (!base || !add_identity(type_of(owner))) return false;
    PyObject* type = type_of(bases_.emplace_back(base).ptr());
    if (type == types_.wrapper_type && type_of(owner) != type) return add_wrapper(base.ptr());
    auto* known = types_.find_tensor_type(type);
    return known && add_tensor(base.ptr(), *known);
  }

  bool add_wrapper(PyObject* wrapper) {
    py::object dtype = attribute(wrapper, TRITIUM_NAME(dtype));
    return dtype && add_base(wrapper) && add_identity(dtype.ptr()) &&
           add_word(lowest_bit(values_[value_count_ - 1].integer));
  }

  bool add_descriptor(PyObject* descriptor) {
    if (!add_base(descriptor)) return false;
    PyObject *strides = TRITIUM_NAME(strides), *block_shape = TRITIUM_NAME(block_shape);
    for (PyObject* name : {TRITIUM_NAME(shape), strides, block_shape}) {
      py::object sizes = attribute(descriptor, name);
      if (!sizes || !(PyTuple_Check(sizes.ptr()) || PyList_Check(sizes.ptr()))) return false;
      if (!add_word(PySequence_Fast_GET_SIZE(sizes.ptr()))) return false;
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sizes.ptr()); ++i) {
        PyObject* size = PySequence_Fast_GET_ITEM(sizes.ptr(), i);
        if (!PyLong_CheckExact(size)) return false;
        if (!(name == block_shape ? add_constant(size) : add_integer(size, name == strides))) return false;
      }
    }
    for (PyObject* name : {TRITIUM_NAME(padding), TRITIUM_NAME(round_f32_to_tf32), TRITIUM_NAME(layout)}) {
      py::object setting = attribute(descriptor, name);
      if (!setting || !add_constant(setting.ptr())) return false;
    }
    return true;
  }

  const KnownTypes& types_;
  py::list* identities_;
  std::vector<py::object> bases_;  // of descriptors and wrappers, which a grid function could give others
  uint64_t key_[512];
  Argument values_[kMostValues];
  PyObject* tensors_[kMostValues];
  Step steps_[2 * kMostValues], *free_steps_ = steps_;
  size_t key_size_ = 0, value_count_ = 0;
};

}  // namespace tritium
