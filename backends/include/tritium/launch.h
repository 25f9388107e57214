// What the core needs of a `Launch` (backends/launch.py). Threads, shared memory and the like are the device's affair.
#pragma once

#include <utility>
#include <variant>
#include <vector>

#include "tritium/expressions.h"

namespace tritium {

struct Launch {
  using Index = Expressions::Index;

  // Or a pointer.
  struct Integer {
    Index value;
    size_t bytes;
  };

  struct Real {
    enum class Type { F16, BF16, F32, F64 } type;
    size_t argument;
  };

  struct TensorMap {
    TensorMapFormat format;
    Index base, shape[kMostMapRank], strides[kMostMapRank - 1];
  };

  struct Workspace {
    Index start, bytes;  // in the allocation that all share; each starts after the one before it
    size_t alignment;
    bool is_zeroed;
  };

  using Parameter = std::variant<Integer, Real, TensorMap, Workspace>;

  Expressions expressions;
  std::vector<Parameter> parameters;
  std::vector<Index> guards;
  std::vector<std::pair<size_t, size_t>> apart;  // arguments that must not overlap
  std::array<Index, 3> blocks;
};

}  // namespace tritium
