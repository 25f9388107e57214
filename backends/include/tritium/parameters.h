// Writes a kernel's parameters: scalars, tensor maps and workspaces.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "tritium/launch.h"

namespace tritium {

// A `Program` has failed.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;

  static void check(const char* message) {
    if (message) throw DeviceError(message);
  }
};

namespace detail {

// An uninitialised array that is on the stack if it is small.
template <class T, size_t kInline>
class Room {
 public:
  T* reserve(size_t size) {
    if (size <= kInline) return inline_;
    heap_.reset(new T[size]);
    return heap_.get();
  }

 private:
  T inline_[kInline];
  std::unique_ptr<T[]> heap_;
};

struct alignas(kTensorMapBytes) Line {
  char bytes[kTensorMapBytes];
};

template <class T>
void write(T value, void* to) {
  std::memcpy(to, &value, sizeof value);
}

// The encodings of one tensor map, in a direct-mapped table, so that the layers of a model do not evict each other.
class MapCache {
 public:
  void write(const Program& program, const TensorMapFormat& format, const TensorMapView& view, void* to) {
    auto encode = [&](void* map) { return program.encode(program.device, &format, &view, map); };
    if (is_in_use_.exchange(true, std::memory_order_acquire)) return DeviceError::check(encode(to));
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    uint64_t hash = view.base;
    for (int64_t size : view.shape) hash = hash * 31 + size;
    Entry& entry = entries_[hash * kGoldenRatio >> (64 - kBits)];
    const char* failure = nullptr;
    if (!entry.is_filled || std::memcmp(&entry.view, &view, sizeof view)) {
      failure = encode(&entry.map);
      entry.view = view, entry.is_filled = !failure;
    }
    std::memcpy(to, &entry.map, kTensorMapBytes);
    is_in_use_.store(false, std::memory_order_release);
    DeviceError::check(failure);
  }

 private:
  static constexpr int kBits = 6;

  struct Entry {
    Line map;
    TensorMapView view;
    bool is_filled;
  };

  Entry entries_[1 << kBits] = {};
  std::atomic<bool> is_in_use_ = false;  // No thread waits for another: it encodes the map itself.
};

}  // namespace detail

class Parameters {
 public:
  using Value = Expressions::Value;

  // What a `Start` points to.
  struct Storage {
    detail::Room<detail::Line, 32> packed;
    detail::Room<void*, 128> addresses;
  };

  // With an empty `program`, they can be checked but not written.
  Parameters(const std::vector<Launch::Parameter>& parameters, const Program& program) : program_(program) {
    for (const Launch::Parameter& parameter : parameters) std::visit([&](auto& kind) { add(kind); }, parameter);
  }

  // False if an expression has overflowed, or a workspace's size is negative or beyond any device.
  bool can_write(const Value* values) const {
    bool can = true;
    for (Launch::Index index : inputs_) can &= values[index].is_valid;
    for (const auto& [workspace, offset] : workspaces_) can &= uint64_t(values[workspace.bytes].number) >> 56 == 0;
    return can;
  }

  template <class Allocate>
  void write(const Argument* arguments, const Value* values, Allocate&& allocate, Storage& storage,
             Start& start) const {
    // Code from another compiler, given as an override, may end in pointers to workspaces. They read as null.
    constexpr size_t kSpare = 2;
    static uint64_t null = 0;
    char* packed = reinterpret_cast<char*>(storage.packed.reserve(size_ / sizeof(detail::Line) + 2));
    start.packed = packed, start.packed_size = size_;
    void** address = start.parameters = storage.addresses.reserve(offsets_.size() + kSpare);
    for (size_t offset : offsets_) *address++ = packed + offset;
    std::fill_n(address, kSpare, &null);

    // Whole words are quickest. In rising order, and before all else, their high bytes overwrite nothing.
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    for (const auto& [integer, offset] : integers_) detail::write(values[integer.value].number, packed + offset);
    for (const auto& [real, offset] : reals_) write_real(real.type, arguments[real.argument].real, packed + offset);
    for (size_t index = 0; index < maps_.size(); ++index) {
      const auto& [map, offset] = maps_[index];
      caches_[index]->write(program_, map.format, view_of(map, values), packed + offset);
    }
    if (!workspaces_.empty()) write_workspaces(values, allocate, packed, start.stream);
  }

 private:
  using Type = Launch::Real::Type;

  static uint64_t aligned(uint64_t offset, size_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

  // They share one allocation, since a user's allocator may answer every call with the same memory.
  template <class Allocate>
  void write_workspaces(const Value* values, Allocate&& allocate, char* packed, uint64_t stream) const {
    const Launch::Workspace& last = workspaces_.back().first;
    size_t total = values[last.start].number + values[last.bytes].number;
    uint64_t first = total ? allocate(total, workspace_alignment_) : 0;
    for (const auto& [workspace, offset] : workspaces_) {
      size_t bytes = values[workspace.bytes].number;
      uint64_t memory = first + values[workspace.start].number;
      if (workspace.is_zeroed && bytes) DeviceError::check(program_.zero(program_.device, memory, bytes, stream));
      detail::write(memory, packed + offset);
    }
  }

  template <class Kind>
  using Placed = std::vector<std::pair<Kind, size_t>>;  // each with its offset

  size_t place(size_t bytes, size_t alignment) {
    size_ = offsets_.emplace_back(aligned(size_, alignment)) + bytes;
    return offsets_.back();
  }

  void add(const Launch::Integer& integer) {
    integers_.push_back({integer, place(integer.bytes, integer.bytes)});
    inputs_.push_back(integer.value);
  }

  void add(const Launch::Real& real) {
    size_t bytes = real.type == Type::F64 ? 8 : real.type == Type::F32 ? 4 : 2;
    reals_.push_back({real, place(bytes, bytes)});
  }

  void add(const Launch::TensorMap& map) {
    size_t rank = map.format.rank;
    if ((program_.launch && !program_.encode) || rank < 1 || rank > kMostMapRank)
      throw std::invalid_argument("this device cannot take such a tensor map");
    maps_.push_back({map, place(kTensorMapBytes, 64)});
    caches_.push_back(std::make_unique<detail::MapCache>());
    inputs_.push_back(map.base);
    inputs_.insert(inputs_.end(), map.shape, map.shape + rank);
    inputs_.insert(inputs_.end(), map.strides, map.strides + rank - 1);
  }

  void add(const Launch::Workspace& workspace) {
    if (workspace.is_zeroed && program_.launch && !program_.zero)
      throw std::invalid_argument("this device cannot zero a workspace");
    workspaces_.push_back({workspace, place(sizeof(uint64_t), sizeof(uint64_t))});
    inputs_.insert(inputs_.end(), {workspace.start, workspace.bytes});
    workspace_alignment_ = std::max(workspace_alignment_, workspace.alignment);
  }

  static void write_real(Type type, double value, void* to) {
    switch (type) {
      case Type::F16: return detail::write(tritium_to_f16(value), to);
      case Type::BF16: return detail::write(tritium_to_bf16(value), to);
      case Type::F32: return detail::write<float>(value, to);
      case Type::F64: return detail::write(value, to);
    }
  }

  static TensorMapView view_of(const Launch::TensorMap& map, const Value* values) {
    TensorMapView view{values[map.base].number, {}, {}};
    for (size_t dim = 0; dim < map.format.rank; ++dim) view.shape[dim] = values[map.shape[dim]].number;
    for (size_t dim = 0; dim + 1 < map.format.rank; ++dim) view.strides[dim] = values[map.strides[dim]].number;
    return view;
  }

  Program program_;
  Placed<Launch::Integer> integers_;
  Placed<Launch::Real> reals_;
  Placed<Launch::TensorMap> maps_;
  Placed<Launch::Workspace> workspaces_;
  std::vector<std::unique_ptr<detail::MapCache>> caches_;
  std::vector<Launch::Index> inputs_;
  std::vector<size_t> offsets_;
  size_t size_ = 0, workspace_alignment_ = 1;
};

}  // namespace tritium
