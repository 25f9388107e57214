// Reads where a tensor's memory is, as frontend/launcher/arguments.py does. Each reader gives false for a tensor that
// must be left to Python; an exception may then be set.
#pragma once

#include <pybind11/numpy.h>

#include "tritium/views.h"

namespace tritium {

namespace py = pybind11;

struct Memory {
  Step *room, *room_end;  // for the steps of `view`
  int64_t address = 0, storage_bytes = 0;
  View view = {};
  uint32_t place = 0;   // differs between devices
  uint32_t format = 0;  // differs between element types, unless there is a `dtype`
  py::object dtype = {};
  bool is_aligned = true;  // whether the reader has checked the address against the size of an element

  // `dimension(dim)` gives a size and a stride in bytes.
  template <class Dimension>
  bool set_view(int64_t start, int64_t itemsize, int rank, Dimension dimension) {
    if (rank >= room_end - room) return false;
    view = View(start, itemsize, room);
    room += rank + 1;
    while (rank--) {
      auto [size, stride] = dimension(rank);
      view.add_dimension(size, stride);
    }
    return true;
  }
};

// The part of dlpack.h, version 1, that reads a tensor with no Python call.
struct DLTensor {
  int64_t data;
  int32_t device_type, device_id, ndim;
  uint32_t dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct DLPackExchangeAPI {
  uint32_t major, minor;
  void *previous, *allocator, *managed_from_object, *managed_to_object;
  int (*dltensor_from_py_object_no_sync)(PyObject*, DLTensor*);
};

inline const DLPackExchangeAPI* exchange_api(py::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  auto* api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api->major == 1 && api->dltensor_from_py_object_no_sync ? api : nullptr;
}

inline int64_t itemsize_of(const DLTensor& tensor) {
  return ((tensor.dtype >> 8 & 0xFF) * (tensor.dtype >> 16) + 7) / 8;  // bits times lanes
}

// An interned name, made once.
#define TRITIUM_NAME(name)                                     \
  ([] {                                                        \
    static PyObject* text = PyUnicode_InternFromString(#name); \
    return text;                                               \
  }())

inline py::object attribute(py::handle owner, PyObject* name) {
  return py::reinterpret_steal<py::object>(PyObject_GetAttr(owner.ptr(), name));
}

// A dict that need not grow while it gets so many items.
inline py::dict dict_for(size_t items) {
  PyObject* dict = _PyDict_NewPresized(items);
  if (!dict) throw py::error_already_set();
  return py::reinterpret_steal<py::dict>(dict);
}

inline py::object call_method(py::handle owner, PyObject* name) {
  return py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(owner.ptr(), name));
}

inline bool to_integer(const py::object& value, int64_t& number) {
  return value && ((number = PyLong_AsLongLong(value.ptr())) != -1 || !PyErr_Occurred());
}

// Functions of torch's that take an `at::Tensor`, and where one lies in its Python object. All but `is_neg` give 0 if
// they succeed. frontend/launcher/torch_reader.py fills this in.
struct TorchFunctions {
  size_t offset;
  int32_t (*dtype)(const void* tensor, uint32_t*);
  int32_t (*rank)(const void* tensor, int64_t*);
  int32_t (*shape)(const void* tensor, int64_t**);
  int32_t (*strides)(const void* tensor, int64_t**);
  int32_t (*storage_bytes)(const void* tensor, int64_t*);
  int32_t (*storage_offset)(const void* tensor, int64_t* elements);
  bool (*is_neg)(const void* tensor);
  int32_t (*device_type)(const void* tensor, int32_t*);
  int32_t (*device_index)(const void* tensor, int32_t*);

  const void* within(py::handle tensor) const { return reinterpret_cast<const char*>(tensor.ptr()) + offset; }
};

// A type of tensor, and the quick ways to read it, each of which may be null.
struct TensorType {
  PyObject* type;
  const DLPackExchangeAPI* api;
  const TorchFunctions* functions;
};

// Finds the storage's size, and where in it the tensor starts. False if the memory has the other sign.
inline bool read_storage(py::handle tensor, const TensorType& type, int64_t itemsize, Memory& memory, int64_t& offset) {
  if (const TorchFunctions* torch = type.functions) {
    const void* own = torch->within(tensor);
    if (torch->is_neg(own) || torch->storage_bytes(own, &memory.storage_bytes) || torch->storage_offset(own, &offset))
      return false;
    offset *= itemsize;
    return true;
  }
  bool has_sign = _PyType_Lookup(Py_TYPE(tensor.ptr()), TRITIUM_NAME(is_neg));
  if (has_sign && call_method(tensor, TRITIUM_NAME(is_neg)).ptr() != Py_False) return false;
  py::object storage = call_method(tensor, TRITIUM_NAME(untyped_storage));
  if (!storage || !to_integer(call_method(storage, TRITIUM_NAME(nbytes)), memory.storage_bytes)) return false;
  if (!to_integer(call_method(storage, TRITIUM_NAME(data_ptr)), offset)) return false;
  offset = memory.address - offset;
  return true;
}

// Gives the size of an element, or 0.
inline int64_t read_exchanged(py::handle tensor, const DLPackExchangeAPI& api, Memory& memory) {
  DLTensor read;
  if (api.dltensor_from_py_object_no_sync(tensor.ptr(), &read) || (read.ndim && !read.strides)) return 0;
  memory.address = read.data + read.byte_offset;
  memory.place = read.device_type << 16 | uint16_t(read.device_id);
  int64_t itemsize = itemsize_of(read);
  auto dimension = [&](int dim) { return std::pair(read.shape[dim], read.strides[dim] * itemsize); };
  return memory.set_view(memory.address, itemsize, read.ndim, dimension) ? itemsize : 0;
}

// For a torch that lacks DLPack's C interface. Gives the size of an element, or 0.
inline int64_t read_torch_shape(py::handle tensor, const TorchFunctions& torch, Memory& memory) {
  const void* own = torch.within(tensor);
  int64_t itemsize, rank, *shape, *strides;
  if (!to_integer(call_method(tensor, TRITIUM_NAME(element_size)), itemsize)) return 0;
  if (torch.rank(own, &rank) || torch.shape(own, &shape) || torch.strides(own, &strides)) return 0;
  auto dimension = [&](int dim) { return std::pair(shape[dim], strides[dim] * itemsize); };
  return memory.set_view(memory.address, itemsize, rank, dimension) ? itemsize : 0;
}

// An object with no strides stands for its whole storage, which starts `offset` bytes before it.
inline bool read_shape(py::handle tensor, int64_t offset, Memory& memory) {
  if (!py::hasattr(tensor, TRITIUM_NAME(stride)))
    return memory.set_view(memory.address - offset, 1, 1, [&](int) { return std::pair(memory.storage_bytes, 1); });
  int64_t itemsize;
  py::object shape = attribute(tensor, TRITIUM_NAME(shape));
  if (!shape || !PyTuple_Check(shape.ptr())) return false;
  py::object strides = call_method(tensor, TRITIUM_NAME(stride));
  if (!strides || !PyTuple_Check(strides.ptr()) || py::len(strides) != py::len(shape)) return false;
  if (!to_integer(call_method(tensor, TRITIUM_NAME(element_size)), itemsize)) return false;
  auto item = [](py::handle tuple, int dim) { return PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.ptr(), dim)); };
  auto dimension = [&](int dim) { return std::pair(item(shape, dim), item(strides, dim) * itemsize); };
  return memory.set_view(memory.address, itemsize, py::len(shape), dimension) && !PyErr_Occurred();
}

inline bool read_by_methods(py::handle tensor, Memory& memory) {
  int64_t device;
  if (!to_integer(call_method(tensor, TRITIUM_NAME(data_ptr)), memory.address)) return false;
  if (!to_integer(call_method(tensor, TRITIUM_NAME(get_device)), device)) return false;
  memory.place = device;
  return true;
}

// DLPack's code for the type will not do: torch gives `uint4` that of `uint8`.
inline bool read_element_type(py::handle tensor, const TensorType& type, Memory& memory) {
  if (const TorchFunctions* torch = type.functions) return !torch->dtype(torch->within(tensor), &memory.format);
  return bool(memory.dtype = attribute(tensor, TRITIUM_NAME(dtype)));
}

// A tensor of torch's, or anything with its methods.
inline bool read_tensor(py::handle tensor, const TensorType& type, Memory& memory) {
  int64_t offset;
  if (!read_element_type(tensor, type, memory) || !(type.api || read_by_methods(tensor, memory))) return false;
  if (type.api || type.functions) {
    int64_t itemsize =
        type.api ? read_exchanged(tensor, *type.api, memory) : read_torch_shape(tensor, *type.functions, memory);
    if (!itemsize || memory.address & (itemsize - 1)) return false;
    if (!read_storage(tensor, type, itemsize, memory, offset)) return false;
  } else {
    memory.is_aligned = false;
    if (!read_storage(tensor, type, 1, memory, offset) || !read_shape(tensor, offset, memory)) return false;
  }
  int64_t start = memory.address - offset, first = memory.view.start(), size = memory.view.size();
  return !size || (start > 0 && first >= start && first + size <= start + memory.storage_bytes);
}

// Looks at NumPy only for an object that may be one of its arrays.
inline bool is_array(PyObject* object) { return PyObject_CheckBuffer(object) && py::isinstance<py::array>(object); }

// A NumPy array. Its storage is what it and the arrays that it is a view of cover together.
inline bool read_array(py::handle object, Memory& memory) {
  constexpr uint32_t kWritable = -2, kReadOnly = -3;
  constexpr uint32_t kMayWrite = 1 << 10, kWarnsOnWrite = 1u << 31;  // NPY_ARRAY_WRITEABLE, NPY_ARRAY_WARN_ON_WRITE
  int64_t first = INT64_MAX, end = 0;
  auto link = py::reinterpret_borrow<py::object>(object);
  while (link && Py_TYPE(link.ptr()) == Py_TYPE(object.ptr())) {
    auto array = py::reinterpret_borrow<py::array>(link);
    Memory base{memory.room, memory.room_end};
    Memory& own = array.is(object) ? memory : base;
    int64_t itemsize = array.itemsize(), steps = own.address = reinterpret_cast<int64_t>(array.data());
    own.place = (array.flags() & (kMayWrite | kWarnsOnWrite)) == kMayWrite ? kWritable : kReadOnly;
    bool is_plain = itemsize && array.size() && own.set_view(own.address, itemsize, array.ndim(), [&](int dim) {
      if (array.shape()[dim] > 1) steps |= array.strides()[dim];
      return std::pair(array.shape()[dim], array.strides()[dim]);
    });
    if (!is_plain || (array.is(object) && steps & (itemsize - 1))) return false;
    first = std::min(first, own.view.start()), end = std::max(end, own.view.start() + own.view.size());
    link = array.base();
  }
  if (link && py::hasattr(link, TRITIUM_NAME(__array_interface__))) return false;
  memory.storage_bytes = end - first;
  memory.dtype = py::reinterpret_borrow<py::array>(object).dtype();
  return true;
}

}  // namespace tritium
