// Starts a CUDA function, in plain C++. The few declarations from cuda.h that it needs are restated here, so that
// building it needs no toolkit; the tests run it against a stand-in library that is built from the real header.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <vector>

#include "tiled.h"
#include "tritium/program.h"

namespace tritium::cuda {

// CUlaunchAttribute.
struct Attribute {
  enum Id : int { kCooperative = 2, kClusterDimension = 4, kProgrammaticStreamSerialization = 6 } id;
  alignas(8) unsigned value[16];
};

// CUlaunchConfig.
struct Config {
  unsigned grid[3], block[3], shared_bytes;
  uint64_t stream;
  const Attribute* attributes;
  unsigned attribute_count;
};

struct Library {
  int (*cuGetErrorString)(int, const char**);
  int (*cuCtxGetCurrent)(uint64_t*);
  int (*cuCtxPushCurrent_v2)(uint64_t);
  int (*cuCtxPopCurrent_v2)(uint64_t*);
  int (*cuStreamIsCapturing)(uint64_t, int*);
  int (*cuMemsetD8Async)(uint64_t, unsigned char, size_t, uint64_t);
  int (*cuLaunchKernelEx)(const Config*, uint64_t, void**, void**);
  int (*cuOccupancyMaxActiveClusters)(int*, uint64_t, const Config*);
  int (*cuTensorMapEncodeTiled)(void*, int, uint32_t, int64_t, const uint64_t*, const uint64_t*, const uint32_t*,
                                const uint32_t*, int, int, int, int);
  int (*cuTensorMapEncodeIm2col)(void*, int, uint32_t, int64_t, const uint64_t*, const uint64_t*, const int*,
                                 const int*, uint32_t, uint32_t, const uint32_t*, int, int, int, int);
  int version = 0;

  // `handle` is from `dlopen`.
  explicit Library(void* handle) {
    auto find = [handle](auto& function, const char* name) {
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(handle, name));
      if (!function)
        throw std::runtime_error(std::string("the NVIDIA driver lacks ") + name + "; it must support CUDA 12");
    };
    find(cuGetErrorString, "cuGetErrorString");
    find(cuCtxGetCurrent, "cuCtxGetCurrent");
    find(cuCtxPushCurrent_v2, "cuCtxPushCurrent_v2");
    find(cuCtxPopCurrent_v2, "cuCtxPopCurrent_v2");
    find(cuStreamIsCapturing, "cuStreamIsCapturing");
    find(cuMemsetD8Async, "cuMemsetD8Async");
    find(cuLaunchKernelEx, "cuLaunchKernelEx");
    find(cuOccupancyMaxActiveClusters, "cuOccupancyMaxActiveClusters");
    find(cuTensorMapEncodeTiled, "cuTensorMapEncodeTiled");
    find(cuTensorMapEncodeIm2col, "cuTensorMapEncodeIm2col");
    int (*get_version)(int*);
    find(get_version, "cuDriverGetVersion");
    get_version(&version);
  }
};

// A loaded CUfunction, and the fields of its `Launch` that the driver takes.
struct Function {
  std::string name;
  uint64_t context, handle;
  unsigned threads, shared_bytes = 0;
  Grid cluster = {1, 1, 1};
  bool is_cooperative = false, is_dependent = false;
  const bool* starts_early = nullptr;  // if it waits at its entry: whether to make it dependent just now
};

class Device {
 public:
  Device(const Library& library, Function function) : cuda_(library), function_(std::move(function)) {
    auto [x, y, z] = function_.cluster;
    if (x * y * z > 1) attributes_.push_back({Attribute::kClusterDimension, {unsigned(x), unsigned(y), unsigned(z)}});
    if (function_.is_cooperative) attributes_.push_back({Attribute::kCooperative, {1}});
    attributes_.push_back({Attribute::kProgrammaticStreamSerialization, {1}});  // Only `launch` counts it.
  }

  void launch(const Start& start) const {
    Config config = configure(start.blocks, start.stream);
    config.attribute_count += function_.is_dependent || (function_.starts_early && *function_.starts_early);
    InContext scope(*this);
    check(cuda_.cuLaunchKernelEx(&config, function_.handle, start.parameters, nullptr), "launching ");
  }

  void zero(uint64_t address, size_t bytes, uint64_t stream) const {
    InContext scope(*this);
    check(cuda_.cuMemsetD8Async(address, 0, bytes, stream), "zeroing a workspace of ");
  }

  void encode(const TensorMapFormat& format, const TensorMapView& view, void* map) const {
    constexpr int kNoInterleave = 0;
    tritium_tiled tiled = tritium_as_tiled(&format, &view);
    InContext scope(*this);
    int fill = format.fills_with_nan;
    check(tiled.is_im2col
              ? cuda_.cuTensorMapEncodeIm2col(map, tiled.type, format.rank, view.base, tiled.shape, tiled.strides,
                                              tiled.lower, tiled.upper, tiled.box[0], tiled.box[1], tiled.steps,
                                              kNoInterleave, tiled.swizzle, tiled.promotion, fill)
              : cuda_.cuTensorMapEncodeTiled(map, tiled.type, format.rank, view.base, tiled.shape, tiled.strides,
                                             tiled.box, tiled.steps, kNoInterleave, tiled.swizzle, tiled.promotion,
                                             fill),
          "encoding a tensor map for ");
    tritium_mend_map(&format, &tiled, cuda_.version, map);
  }

  // True also if the driver cannot tell.
  bool is_capturing(uint64_t stream) const {
    int status = 0;
    InContext scope(*this);
    return cuda_.cuStreamIsCapturing(stream, &status) || status;
  }

  // Fewer than the multiprocessors could hold, because a cluster must lie within one group of them.
  int resident_clusters() const {
    Config config = configure(function_.cluster, 0);
    int count = 0;
    InContext scope(*this);
    check(cuda_.cuOccupancyMaxActiveClusters(&count, function_.handle, &config), "finding the occupancy of ");
    return count;
  }

 private:
  // Makes the function's context current for a scope. The thread may be using another device, or none yet.
  class InContext {
   public:
    explicit InContext(const Device& device) : cuda_(device.cuda_) {
      uint64_t current = 0;
      cuda_.cuCtxGetCurrent(&current);
      is_pushed_ = current != device.function_.context;
      if (is_pushed_) device.check(cuda_.cuCtxPushCurrent_v2(device.function_.context), "entering the context of ");
    }

    ~InContext() {
      uint64_t popped;
      if (is_pushed_) cuda_.cuCtxPopCurrent_v2(&popped);
    }

   private:
    const Library& cuda_;
    bool is_pushed_;
  };

  Config configure(const Grid& blocks, uint64_t stream) const {
    auto [x, y, z] = blocks;
    return {{unsigned(x), unsigned(y), unsigned(z)},
            {function_.threads, 1, 1},
            function_.shared_bytes,
            stream,
            attributes_.data(),
            unsigned(attributes_.size() - 1)};
  }

  void check(int status, const char* action) const {
    if (status == 0) return;
    const char* text = nullptr;
    cuda_.cuGetErrorString(status, &text);
    std::string reason = text ? text : std::to_string(status);
    throw std::runtime_error("CUDA error while " + (action + function_.name) + ": " + reason);
  }

  Library cuda_;
  Function function_;
  std::vector<Attribute> attributes_;
};

}  // namespace tritium::cuda
