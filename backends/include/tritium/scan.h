// Reads a call's arguments: their values, and a key that tells apart any two calls that Python would treat differently
// (frontend/runtime/specialize.py). Whatever is not understood here enters the key by its identity.
#pragma once

#include <cstring>
#include <string_view>

#include "tritium/expression.h"

namespace tritium {

// The Python types that have a meaning in a scan. Their owner keeps them alive.
struct KnownTypes {
  PyObject* constexpr_type;
  PyObject* descriptor_type;
  std::vector<PyObject*> tensor_types;  // torch's tensors, and NumPy's arrays, which have the buffer protocol
};

// Each method that adds to the scan gives false if the call must be left to Python; an exception may then be set.
class Scan {
 public:
  // `identities`, if given, receives every object whose address enters the key.
  explicit Scan(const KnownTypes& types, py::list* identities = nullptr) : types_(types), identities_(identities) {}

  std::string_view key() const { return {reinterpret_cast<const char*>(key_), key_size_ * sizeof(uint64_t)}; }
  const Number* values() const { return values_; }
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
      py::object inner = attribute(value, names().value);
      return inner && add_constant(inner.ptr());
    }
    if (!PyUnicode_CheckExact(value)) return add_identity(value);
    Py_INCREF(value);
    PyUnicode_InternInPlace(&value);
    return add_identity(py::reinterpret_steal<py::object>(value).ptr());
  }

  // An argument that is passed at run time, unless its kind makes it a constant.
  bool add_argument(PyObject* value) {
    if (is_tensor(value)) return add_tensor(value);
    if (PyLong_CheckExact(value)) return add_integer(value, false);
    if (PyFloat_CheckExact(value)) return add_word(kRuntimeFloat) && add_value(0, PyFloat_AS_DOUBLE(value));
    if (PyBool_Check(value)) return add_word(kRuntimeBool) && add_value(value == Py_True, value == Py_True);
    if (PyTuple_Check(value)) return add_tuple(value, &Scan::add_argument);
    if (type_of(value) == types_.descriptor_type) return add_descriptor(value);
    return add_constant(value);
  }

 private:
  // A word that starts an item is an object's address, or has one of these odd tags in its low byte.
  enum : uint64_t { kInteger = 1, kFloat = 3, kRuntimeInteger = 5, kRuntimeFloat = 7, kRuntimeBool = 9, kTensor = 11 };

  struct Names {
    static PyObject* intern(const char* text) { return PyUnicode_InternFromString(text); }
    PyObject *value = intern("value"), *dtype = intern("dtype"), *data_ptr = intern("data_ptr"),
             *get_device = intern("get_device"), *untyped_storage = intern("untyped_storage"),
             *nbytes = intern("nbytes"), *base = intern("base"), *shape = intern("shape"),
             *strides = intern("strides"), *block_shape = intern("block_shape"), *padding = intern("padding"),
             *array_interface = intern("__array_interface__");
  };

  static const Names& names() {
    static const Names names;
    return names;
  }

  static PyObject* type_of(PyObject* value) { return reinterpret_cast<PyObject*>(Py_TYPE(value)); }

  static py::object attribute(PyObject* owner, PyObject* name) {
    return py::reinterpret_steal<py::object>(PyObject_GetAttr(owner, name));
  }

  static py::object call(PyObject* owner, PyObject* method) {
    return py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(owner, method));
  }

  static bool call_for_integer(PyObject* owner, PyObject* method, int64_t& number) {
    py::object result = call(owner, method);
    return result && ((number = PyLong_AsLongLong(result.ptr())) != -1 || !PyErr_Occurred());
  }

  bool is_tensor(PyObject* value) const {
    return std::count(types_.tensor_types.begin(), types_.tensor_types.end(), type_of(value));
  }

  bool add_value(int64_t integer, double real, int64_t storage_bytes = kUnknownStorage) {
    if (value_count_ == std::size(values_)) return false;
    values_[value_count_++] = {integer, real, storage_bytes};
    return true;
  }

  bool add_identity(PyObject* value) {
    if (identities_) identities_->append(py::handle(value));
    return add_word(reinterpret_cast<uint64_t>(value));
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
    uint64_t low = n & 15, alignment = is_stride ? low & -low : low != 0;
    return add_word(kRuntimeInteger | range << 8 | alignment << 16 | uint64_t(n == 1) << 24) &&
           add_value(n, n);
  }

  struct Memory {
    int64_t address, storage_bytes, device;
  };

  static bool read_tensor(PyObject* tensor, Memory& memory) {
    if (!call_for_integer(tensor, names().data_ptr, memory.address)) return false;
    if (!call_for_integer(tensor, names().get_device, memory.device)) return false;
    py::object storage = call(tensor, names().untyped_storage);
    return storage && call_for_integer(storage.ptr(), names().nbytes, memory.storage_bytes);
  }

  // An array's storage is what it and the arrays that it is a view of cover together.
  bool read_array(PyObject* array, Memory& memory) const {
    constexpr int64_t kHost = -1, kReadOnlyHost = -2;
    int64_t first = INT64_MAX, end = 0;
    auto link = py::reinterpret_borrow<py::object>(array);
    for (; link && Py_TYPE(link.ptr()) == Py_TYPE(array); link = attribute(link.ptr(), names().base)) {
      Py_buffer view;
      if (PyObject_GetBuffer(link.ptr(), &view, PyBUF_STRIDES)) return false;
      int64_t address = reinterpret_cast<int64_t>(view.buf), low = address, high = address + view.itemsize;
      for (int dim = 0; dim < view.ndim; ++dim)
        (view.strides[dim] < 0 ? low : high) += (view.shape[dim] - 1) * view.strides[dim];
      if (link.ptr() == array) memory = {address, 0, view.readonly ? kReadOnlyHost : kHost};
      bool is_plain = view.len && address % view.itemsize == 0;
      PyBuffer_Release(&view);
      if (!is_plain) return false;
      first = std::min(first, low), end = std::max(end, high);
    }
    memory.storage_bytes = end - first;
    return link && (link.is_none() || !PyObject_HasAttr(link.ptr(), names().array_interface));
  }

  bool add_tensor(PyObject* tensor) {
    Memory memory{};
    if (!(PyObject_CheckBuffer(tensor) ? read_array(tensor, memory) : read_tensor(tensor, memory))) return false;
    auto [address, bytes, device] = memory;
    if (!address) return false;  // An empty tensor, or one that has no memory at all.
    // Whatever the size of an element, this says whether the storage holds more than 2^31 of them.
    uint64_t size_class = 0;
    while (size_class < 4 && bytes > int64_t{1} << (31 + size_class)) ++size_class;
    py::object dtype = attribute(tensor, names().dtype);
    return dtype && add_word(kTensor | uint64_t(address % 16 == 0) << 8 | size_class << 16 | uint64_t(device) << 32) &&
           add_identity(dtype.ptr()) && add_value(address, 0, bytes);
  }

  bool add_descriptor(PyObject* descriptor) {
    py::object base = attribute(descriptor, names().base);
    if (!base || !is_tensor(base.ptr()) || !add_identity(type_of(descriptor)) || !add_tensor(base.ptr())) return false;
    for (PyObject* name : {names().shape, names().strides, names().block_shape}) {
      py::object sizes = attribute(descriptor, name);
      if (!sizes || !(PyTuple_Check(sizes.ptr()) || PyList_Check(sizes.ptr()))) return false;
      if (!add_word(PySequence_Fast_GET_SIZE(sizes.ptr()))) return false;
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sizes.ptr()); ++i) {
        PyObject* size = PySequence_Fast_GET_ITEM(sizes.ptr(), i);
        if (!PyLong_CheckExact(size)) return false;
        if (!(name == names().block_shape ? add_constant(size) : add_integer(size, name == names().strides)))
          return false;
      }
    }
    py::object padding = attribute(descriptor, names().padding);
    return padding && add_constant(padding.ptr());
  }

  const KnownTypes& types_;
  py::list* identities_;
  uint64_t key_[512];
  Number values_[256];
  size_t key_size_ = 0, value_count_ = 0;
};

}  // namespace tritium
