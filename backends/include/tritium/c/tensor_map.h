// A tensor map, before a vendor's driver has encoded it. See `TensorMap` in backends/launch.py.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TRITIUM_MAP_BYTES = 128, TRITIUM_MOST_MAP_RANK = 5 };

// The fixed part. Dimensions run from the outermost to the innermost.
typedef struct {
  char element[16];  // as the IR spells it
  uint32_t rank, box[TRITIUM_MOST_MAP_RANK];
  uint32_t swizzle_bytes;
  bool fills_with_nan;
  int walk[TRITIUM_MOST_MAP_RANK - 2][3];  // a step and two corners for each dimension of an image; or zeros
} tritium_map_format;

// The part that is computed from the arguments. Strides are in bytes.
typedef struct {
  int64_t base, shape[TRITIUM_MOST_MAP_RANK], strides[TRITIUM_MOST_MAP_RANK - 1];
} tritium_map_view;
