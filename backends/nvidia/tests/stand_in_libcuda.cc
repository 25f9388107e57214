// A libcuda.so.1 for tests: two Hopper devices whose memory is the host's, and which run nothing.
// It is compiled against the real cuda.h, so its signatures, structures and numbers are the driver's.
#include "stand_in_libcuda.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {
thread_local std::vector<uintptr_t> contexts;  // device + 1
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
uintptr_t modules, events;
int dynamic_shared_limit = 48 << 10;
uint64_t most_cluster_blocks = 8;
CUresult in_context() { return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }

// 0 for a type that Tritium has no use for.
unsigned bytes_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
    default: return 0;
  }
}

bool is_float(CUtensorMapDataType type) {
  return type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 || type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ||
         type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32 || type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
}

template <class T, class U>
CUresult give(T* result, U value) {
  *result = (T)value;
  return CUDA_SUCCESS;
}
}  // namespace

extern "C" {

void (*on_launch)(const Launched*);
int encodings, live_allocations;
uint64_t pinned_address;
int driver_version = 13000, capability = 90, shared_bytes = 232448;
void (*on_call)(const char* name, uint64_t first, uint64_t second);
uint64_t captured_stream;  // if not 0
int events_are_pending, live_events;
char last_image[1024];  // the start of it

static CUresult heard(const char* name, const void* first, const void* second) {
  if (on_call && !in_context()) on_call(name, uint64_t(first), uint64_t(second));
  return in_context();
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, driver_version); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "invalid argument"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return give(context, uintptr_t(device + 1)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, contexts.empty() ? 0 : contexts.back()); }
CUresult cuCtxGetDevice(CUdevice* device) { return in_context() ? in_context() : give(device, contexts.back() - 1); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) { return in_context() ? in_context() : give(id, contexts.back()); }
CUresult cuCtxSynchronize() { return in_context(); }

CUresult cuCtxSetCurrent(CUcontext context) {
  contexts.assign(1, uintptr_t(context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (uintptr_t(context) != 1 && uintptr_t(context) != 2) return CUDA_ERROR_INVALID_CONTEXT;
  contexts.push_back(uintptr_t(context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (in_context()) return in_context();
  cuCtxGetCurrent(context);
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return give(value, 1024);
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return give(value, 32);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return give(value, 65536);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return give(value, 1980000);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 132);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return give(value, 2619000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 5120);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 50 << 20);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, capability % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, shared_bytes);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  std::strncpy(last_image, static_cast<const char*>(image), sizeof last_image - 1);
  if (std::strcmp(last_image, "not code"))
    return in_context() ? in_context() : give(module, contexts.back() + 16 * ++modules);
  if (count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
    std::strncpy(static_cast<char*>(values[0]), "line 1: syntax error", uintptr_t(values[1]));
  return CUDA_ERROR_INVALID_PTX;
}

// A function is its context's number, and can be launched only there.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return give(function, uintptr_t(module) % 16);
}

CUresult cuModuleUnload(CUmodule module) {
  if (captured_stream && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return heard("unload", module, 0);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return give(value, 768);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return give(value, 0);
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return give(value, 80);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return give(value, 12);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return give(&dynamic_shared_limit, std::max(value, dynamic_shared_limit));
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) return give(&most_cluster_blocks, 8 << value);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads, size_t) {
  return give(blocks, 256 / threads);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
  if (!config->numAttrs || config->attrs[0].id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    return CUDA_ERROR_INVALID_VALUE;
  return give(clusters, 128 / config->attrs[0].value.clusterDim.x);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  if (in_context() || contexts.back() != uintptr_t(function)) return CUDA_ERROR_INVALID_CONTEXT;
  if (extra || int(config->sharedMemBytes) > dynamic_shared_limit) return CUDA_ERROR_INVALID_VALUE;
  if (config->gridDimX > INT32_MAX || config->gridDimY > 65535 || config->gridDimZ > 65535)
    return CUDA_ERROR_INVALID_VALUE;
  uint64_t threads = uint64_t(config->blockDimX) * config->blockDimY * config->blockDimZ;
  if (!config->gridDimX || !config->gridDimY || !config->gridDimZ || !threads || threads > 1024 || !parameters)
    return CUDA_ERROR_INVALID_VALUE;
  Launched launched{{config->gridDimX, config->gridDimY, config->gridDimZ},
                    threads,
                    config->sharedMemBytes,
                    uint64_t(config->hStream),
                    contexts.back() - 1,
                    {1, 1, 1},
                    0,
                    0,
                    parameters};
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttributeValue& value = config->attrs[i].value;
    switch (config->attrs[i].id) {
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launched.cooperative = value.cooperative; break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        launched.dependent = value.programmaticStreamSerializationAllowed;
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        launched.cluster[0] = value.clusterDim.x;
        launched.cluster[1] = value.clusterDim.y;
        launched.cluster[2] = value.clusterDim.z;
        break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!launched.cluster[axis] || launched.grid[axis] % launched.cluster[axis]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  if (launched.cluster[0] * launched.cluster[1] * launched.cluster[2] > most_cluster_blocks)
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (on_launch) on_launch(&launched);
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  if (uintptr_t(map) % 64 || !base || uintptr_t(base) % 16 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE)
    return CUDA_ERROR_INVALID_VALUE;
  uint32_t swizzle_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_128B  ? 128
                           : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64
                           : swizzle == CU_TENSOR_MAP_SWIZZLE_32B ? 32
                                                                  : 0;
  Encoded encoded{uint64_t(base),
                  {},
                  {},
                  {},
                  rank,
                  type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                  swizzle_bytes,
                  fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
                  {}};
  if (rank < 1 || rank > 5 || !bytes_of(type) || (encoded.fills_with_nan && !is_float(type)))
    return CUDA_ERROR_INVALID_VALUE;
  unsigned row_bytes = box[0] * bytes_of(type);
  if (row_bytes % 16 || (swizzle_bytes && row_bytes > swizzle_bytes)) return CUDA_ERROR_INVALID_VALUE;
  for (unsigned i = 0; i < rank; ++i) {
    if (steps[i] != 1 || !shape[i] || shape[i] > 1ull << 32 || !box[i] || box[i] > 256) return CUDA_ERROR_INVALID_VALUE;
    if (i && (strides[i - 1] % 16 || strides[i - 1] >> 40)) return CUDA_ERROR_INVALID_VALUE;
    encoded.shape[i] = shape[i];
    encoded.box[i] = box[i];
    if (i) encoded.strides[i - 1] = strides[i - 1];
  }
  std::memcpy(map, &encoded, sizeof encoded);
  __atomic_add_fetch(&encodings, 1, __ATOMIC_RELAXED);
  return in_context();
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                 const cuuint64_t* shape, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const cuuint32_t box[] = {channels, 1, 1, 1, 1}, ones[] = {1, 1, 1, 1, 1};
  if (rank < 3 || rank > 5 || pixels > 1024) return CUDA_ERROR_INVALID_VALUE;
  auto* encoded = reinterpret_cast<Encoded*>(map);
  CUresult result =
      cuTensorMapEncodeTiled(map, type, rank, base, shape, strides, box, ones, interleave, swizzle, promotion, fill);
  encoded->box[1] = pixels;
  for (unsigned i = 0; i + 2 < rank; ++i) {
    encoded->walk[0][i] = steps[i + 1];
    encoded->walk[1][i] = lower[i];
    encoded->walk[2][i] = upper[i];
  }
  return result;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (address != pinned_address || attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return CUDA_ERROR_INVALID_VALUE;
  return give(static_cast<unsigned*>(value), CU_MEMORYTYPE_HOST);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) { return give(free, *total = 1 << 20); }

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream) {
  if (in_context() || !size) return in_context() ? in_context() : CUDA_ERROR_INVALID_VALUE;
  ++live_allocations;
  return give(address, std::malloc(size));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
  --live_allocations;
  std::free(reinterpret_cast<void*>(address));
  return in_context();
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), size);
  return in_context();
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t size, CUstream stream) {
  if (in_context() || !address) return in_context() ? in_context() : CUDA_ERROR_INVALID_VALUE;
  std::memset(reinterpret_cast<void*>(address), byte, size);
  return heard("zero", reinterpret_cast<void*>(address), stream);
}

CUresult cuMemsetD32Async(CUdeviceptr, unsigned, size_t, CUstream) { return in_context(); }

CUresult cuEventCreate(CUevent* event, unsigned) {
  return in_context() ? in_context() : (++live_events, give(event, ++events));
}

CUresult cuEventRecord(CUevent event, CUstream stream) { return heard("record", event, stream); }
#undef cuEventElapsedTime  // The first version, which drivers before 12.8 have too.
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) { return give(milliseconds, 0.25); }
CUresult cuEventDestroy(CUevent) { return --live_events, CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return events_are_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) { return heard("wait", event, stream); }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  bool is_captured = stream && uint64_t(stream) == captured_stream;
  *status = is_captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return in_context();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

}  // extern "C"
