// The arguments of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col.
// It is C, for device.h and for exported kernels alike.
#pragma once

#include <string.h>

#include "tritium/c/tensor_map.h"

typedef struct {
  int type, swizzle, promotion;  // CUtensorMapDataType, CUtensorMapSwizzle, CUtensorMapL2promotion
  uint64_t shape[TRITIUM_MOST_MAP_RANK], strides[TRITIUM_MOST_MAP_RANK];
  uint32_t box[TRITIUM_MOST_MAP_RANK], steps[TRITIUM_MOST_MAP_RANK];
  bool is_im2col;
  int lower[TRITIUM_MOST_MAP_RANK - 2], upper[TRITIUM_MOST_MAP_RANK - 2];
} tritium_tiled;

static inline tritium_tiled tritium_as_tiled(const tritium_map_format* format, const tritium_map_view* view) {
  // The type matters beyond its size only to fills, reductions and conversions. Any other is taken for bytes.
  static const char* const types[] = {"i8",  "i16",  "u32",     "i32",  "u64",      "i64",   "f16",      "f32",
                                      "f64", "bf16", "f32.ftz", "tf32", "tf32.ftz", "b4x16", "b4x16_p64"};
  const int promote_128_bytes = 2, swizzle = format->swizzle_bytes == 128 ? 3 : (int)format->swizzle_bytes / 32;
  tritium_tiled tiled = {0, swizzle, promote_128_bytes, {0}, {0}, {0}, {1, 1, 1, 1, 1}, false, {0}, {0}};
  for (int type = 0; type < (int)(sizeof types / sizeof *types); ++type) {
    if (!strcmp(types[type], format->element)) tiled.type = type;
  }
  // CUDA lists dimensions from the innermost.
  for (uint32_t dim = 0, last = format->rank - 1; dim <= last; ++dim) {
    tiled.shape[dim] = (uint64_t)view->shape[last - dim];
    tiled.box[dim] = format->box[last - dim];
    if (dim < last) tiled.strides[dim] = (uint64_t)view->strides[last - 1 - dim];
  }
  tiled.is_im2col = format->walk[0][0] != 0;
  for (uint32_t dim = 0; tiled.is_im2col && dim + 2 < format->rank; ++dim) {
    const int* walk = format->walk[format->rank - 3 - dim];
    tiled.steps[dim + 1] = (uint32_t)walk[0];
    tiled.lower[dim] = walk[1];
    tiled.upper[dim] = walk[2];
  }
  return tiled;
}

// Drivers up to CUDA 13.1 set a bit with which Blackwell may touch addresses beyond a tensor of under 128 KiB. CUTLASS
// and Triton clear it too. Hopper ignores it.
static inline void tritium_mend_map(const tritium_map_format* format, const tritium_tiled* tiled, int driver,
                                    void* map) {
  const double least_safe_bytes = 128 << 10;
  double bytes = (double)tiled->shape[0];  // Taking a row's elements for bytes errs towards clearing it.
  for (uint32_t dim = 1; dim < format->rank; ++dim)
    bytes += (double)(tiled->shape[dim] - 1) * (double)tiled->strides[dim - 1];
  if (driver <= 13010 && bytes < least_safe_bytes) ((unsigned char*)map)[10] &= 0xDF;
}
