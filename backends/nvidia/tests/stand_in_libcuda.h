// What a test sees of stand_in_libcuda.cc, beside the driver's own functions.
#pragma once

#include <cuda.h>

#include <cstdint>

struct Launched {
  uint64_t grid[3], threads, shared_bytes, stream, device, cluster[3], cooperative, dependent;
  void** parameters;
};

// What the stand-in writes as a tensor map.
struct Encoded {
  uint64_t base;
  uint32_t shape[5], strides[4], box[5], rank, is_half, swizzle_bytes, fills_with_nan;
  int8_t walk[3][3];  // of im2col: the steps, the lower corner and the upper
};

extern "C" {
extern void (*on_launch)(const Launched*);
// Hears of the calls that order streams, zero memory and unload modules.
extern void (*on_call)(const char* name, uint64_t first, uint64_t second);
extern int encodings, live_allocations;
}
