// What an exported kernel asks of the CUDA driver, from release 12.0 on. See backends/export.py.
#pragma once

#include "tiled.h"

typedef struct {
  const unsigned char* cubin;
  const char* name;
  unsigned threads, shared_bytes, cluster[3];
  bool is_cooperative, is_dependent, fills_device;
  int early_driver;  // If it waits at its entry, the first version of the driver that may start it early; else 0.
} tritium_code;

typedef struct {
  CUmodule module;
  CUfunction function;
  int resident;
  bool is_dependent;
} tritium_program;

// A later context may have the address of one that was destroyed, but never its number.
static inline CUresult tritium_device_place(uint64_t* place) {
  unsigned long long number = 0;
  CUresult result = cuCtxGetId(NULL, &number);
  *place = number;
  return result;
}

static inline unsigned tritium_cluster_blocks(const tritium_code* code) {
  return code->cluster[0] * code->cluster[1] * code->cluster[2];
}

static inline CUlaunchConfig tritium_configure(const tritium_code* code, const int64_t blocks[3], CUstream stream,
                                               CUlaunchAttribute room[3]) {
  CUlaunchAttribute* next = (CUlaunchAttribute*)memset(room, 0, 3 * sizeof *room);
  if (tritium_cluster_blocks(code) > 1) {
    next->id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    memcpy(&next++->value.clusterDim, code->cluster, sizeof code->cluster);
  }
  if (code->is_cooperative) {
    next->id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    next++->value.cooperative = 1;
  }
  CUlaunchConfig config = {(unsigned)blocks[0], (unsigned)blocks[1], (unsigned)blocks[2], code->threads, 1, 1,
                           code->shared_bytes,  stream,              room,                (unsigned)(next - room)};
  return config;
}

static inline CUresult tritium_count_resident(const tritium_code* code, CUfunction function, int* count) {
  if (tritium_cluster_blocks(code) > 1) {
    const int64_t blocks[3] = {code->cluster[0], code->cluster[1], code->cluster[2]};
    CUlaunchAttribute room[3];
    CUlaunchConfig config = tritium_configure(code, blocks, NULL, room);
    return cuOccupancyMaxActiveClusters(count, function, &config);
  }
  CUdevice device = 0;
  int multiprocessors = 0;
  CUresult result = cuCtxGetDevice(&device);
  if (!result) result = cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  if (!result)
    result = cuOccupancyMaxActiveBlocksPerMultiprocessor(count, function, (int)code->threads, code->shared_bytes);
  *count *= multiprocessors;
  return result;
}

static inline CUresult tritium_device_load(const tritium_code* code, tritium_program* program) {
  const unsigned portable_cluster = 8;
  CUresult result = cuModuleLoadDataEx(&program->module, code->cubin, 0, NULL, NULL);
  if (result) return result;
  result = cuModuleGetFunction(&program->function, program->module, code->name);
  CUfunction function = program->function;
  if (!result)
    result = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)code->shared_bytes);
  if (!result && tritium_cluster_blocks(code) > portable_cluster)
    result = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  if (!result && code->fills_device) result = tritium_count_resident(code, function, &program->resident);
  if (program->resident < 1) program->resident = 1;
  int driver = 0;
  if (!result) result = cuDriverGetVersion(&driver);
  program->is_dependent = code->is_dependent || (code->early_driver && driver >= code->early_driver);
  if (result) cuModuleUnload(program->module);
  return result;
}

static inline void tritium_device_unload(tritium_program* program) { cuModuleUnload(program->module); }

static inline CUresult tritium_device_launch(const tritium_code* code, const tritium_program* program,
                                             const int64_t blocks[3], void** parameters, CUstream stream) {
  CUlaunchAttribute room[3];
  CUlaunchConfig config = tritium_configure(code, blocks, stream, room);
  if (program->is_dependent) {
    room[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    room[config.numAttrs++].value.programmaticStreamSerializationAllowed = 1;
  }
  return cuLaunchKernelEx(&config, program->function, parameters, NULL);
}

static inline CUresult tritium_device_encode(const tritium_map_format* format, const tritium_map_view* view,
                                             void* map) {
  tritium_tiled tiled = tritium_as_tiled(format, view);
  CUtensorMapDataType type = (CUtensorMapDataType)tiled.type;
  CUtensorMapSwizzle swizzle = (CUtensorMapSwizzle)tiled.swizzle;
  CUtensorMapL2promotion promotion = (CUtensorMapL2promotion)tiled.promotion;
  CUtensorMapFloatOOBfill fill = (CUtensorMapFloatOOBfill)format->fills_with_nan;
  CUresult result =
      tiled.is_im2col
          ? cuTensorMapEncodeIm2col((CUtensorMap*)map, type, format->rank, (void*)view->base, tiled.shape,
                                    tiled.strides, tiled.lower, tiled.upper, tiled.box[0], tiled.box[1], tiled.steps,
                                    CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, fill)
          : cuTensorMapEncodeTiled((CUtensorMap*)map, type, format->rank, (void*)view->base, tiled.shape, tiled.strides,
                                   tiled.box, tiled.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, fill);
  int driver = 0;
  cuDriverGetVersion(&driver);
  tritium_mend_map(format, &tiled, driver, map);
  return result;
}

static inline CUresult tritium_device_allocate(CUdeviceptr* memory, size_t bytes, bool is_zeroed, CUstream stream) {
  CUresult result = cuMemAllocAsync(memory, bytes, stream);
  return result || !is_zeroed ? result : cuMemsetD8Async(*memory, 0, bytes, stream);
}

static inline void tritium_device_free(CUdeviceptr memory, CUstream stream) { cuMemFreeAsync(memory, stream); }
