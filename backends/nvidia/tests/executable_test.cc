// Runs an executable as an exported kernel would, with no Python. It is linked with stand_in_libcuda.cc.
#include "tritium/executable.h"

#include <cstdio>
#include <thread>

#include "../device.h"
#include "stand_in_libcuda.h"

#ifdef Py_PYTHON_H
#error "the core must not need Python"
#endif

#define CHECK(condition) \
  if (!(condition)) std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), std::abort()

namespace {

using namespace tritium;
using Op = Expressions::Op;
using Kind = Objection::Kind;

static_assert(sizeof(cuda::Config) == sizeof(CUlaunchConfig) && sizeof(cuda::Attribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(cuda::Config, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(cuda::Config, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(offsetof(cuda::Attribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(kTensorMapBytes == sizeof(CUtensorMap));

// The variants of `kernel(out, x, rows, scale)` are told apart by their threads.
enum Threads : unsigned { kFast = 256, kGeneral = 128, kOrdered = 64 };
constexpr Grid kMaxBlocks = {INT32_MAX, 65535, 65535};
constexpr int64_t kResident = 132, kStream = 7;

Launch general_launch() {
  Launch launch;
  Expressions& all = launch.expressions;
  auto integer = [&](int argument, size_t bytes) {
    return Launch::Integer{all.add(Op::Argument, argument, 8 * bytes), bytes};
  };
  launch.parameters = {integer(0, 8), integer(1, 8), integer(2, 4), Launch::Real{Launch::Real::Type::F16, 3}};
  launch.blocks = {all.add(Op::Grid, 0), all.add(Op::Grid, 1), all.add(Op::Grid, 2)};
  return launch;
}

// It is persistent, reads `x` through a tensor map, and has a counter for each program. `rows` is a multiple of 16.
Launch fast_launch() {
  Launch launch = general_launch();
  Expressions& all = launch.expressions;
  auto constant = [&](int64_t value) { return all.add(Op::Constant, value); };
  auto x = all.add(Op::Argument, 1, 64), rows = all.add(Op::Argument, 2, 32), programs = all.add(Op::Grid, 0);
  TensorMapFormat format{"f16", 2, {16, 64}, 128, false, {}};
  launch.parameters.push_back(Launch::TensorMap{format, x, {rows, constant(64)}, {constant(128)}});
  launch.parameters.push_back(Launch::Workspace{constant(0), all.add(Op::Mul, programs, constant(4)), 16, true});
  launch.guards = {all.add(Op::Eq, all.add(Op::Rem, rows, constant(16)), constant(0))};
  launch.apart = {{0, 1}};
  launch.blocks[0] = all.add(Op::Min, programs, all.add(Op::Resident));
  return launch;
}

cuda::Device load(unsigned threads) {
  CUcontext context;
  CUmodule module;
  CUfunction function;
  CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 1) && !cuCtxPushCurrent(context));
  CHECK(!cuModuleLoadDataEx(&module, "code", 0, nullptr, nullptr) && !cuModuleGetFunction(&function, module, "kernel"));
  CHECK(!cuCtxPopCurrent(&context));
  return {cuda::Library(dlopen(nullptr, RTLD_NOW)), {"kernel", uint64_t(context), uint64_t(function), threads}};
}

// What the driver was last given by this thread.
thread_local struct Seen {
  int launches;
  Launched launched;
  int32_t rows;
  uint16_t scale;
  Encoded map;
  char* counters;
  uint64_t zeroed_on;
} seen;

void record(const Launched* launched) {
  ++seen.launches, seen.launched = *launched;
  std::memcpy(&seen.rows, launched->parameters[2], sizeof seen.rows);
  std::memcpy(&seen.scale, launched->parameters[3], sizeof seen.scale);
  if (launched->threads != kFast) return;
  std::memcpy(&seen.map, launched->parameters[4], sizeof seen.map);
  std::memcpy(&seen.counters, launched->parameters[5], sizeof seen.counters);
}

thread_local std::string workspace;

// `out` and `x` have `rows` rows of 128 bytes, `pitch` apart. With no pitch, their sizes are not known.
Choice launch(const Executable& executable, Grid grid, int64_t out, int64_t x, int64_t rows, int64_t pitch = 128) {
  Step steps[2][3];
  auto tensor = [&](int64_t address, Step* room) {
    View view(address, 2, room);
    view.add_dimension(64, 2), view.add_dimension(rows, pitch);
    return pitch ? Argument::of_tensor(address, view, view.size()) : Argument::of_pointer(address);
  };
  Argument arguments[] = {tensor(out, steps[0]), tensor(x, steps[1]), Argument::of_integer(rows),
                          Argument::of_real(-1.5)};
  return executable.launch({grid, arguments, kStream}, [](size_t bytes, size_t) {
    return uint64_t(workspace.assign(bytes + 1, '?').data());
  });
}

}  // namespace

int main() {
  on_launch = record;
  on_call = [](const char*, uint64_t, uint64_t stream) { seen.zeroed_on = stream; };
  const cuda::Device fast = load(kFast), general = load(kGeneral), ordered = load(kOrdered);
  auto variant = [](Launch launch, const cuda::Device& device) {
    return std::make_shared<Variant>(std::move(launch), program_of(device), kMaxBlocks, kResident);
  };
  Executable executable(variant(fast_launch(), fast));
  constexpr int64_t kOut = 1 << 20, kX = 2 << 20;

  // The first variant, with its hidden parameters, on its own device.
  CHECK(!launch(executable, {1000, 1, 1}, kOut, kX, 32).objection);
  CHECK(seen.launched.threads == kFast && seen.launched.grid[0] == kResident && seen.launched.stream == kStream);
  CHECK(seen.launched.device == 1 && seen.rows == 32 && seen.scale == 0xBE00);
  CHECK(seen.map.base == kX && seen.map.shape[0] == 64 && seen.map.shape[1] == 32 && seen.map.swizzle_bytes == 128);
  CHECK(seen.counters == workspace.data() && workspace == std::string(4000, 0) + '?' && seen.zeroed_on == kStream);
  CHECK(!launch(executable, {3, 1, 1}, kOut, kX, 32).objection && seen.launched.grid[0] == 3 && encodings == 1);

  // Nothing is started until there is a variant that takes the call.
  Choice odd = launch(executable, {1, 1, 1}, kOut, kX, 33), in_place = launch(executable, {1, 1, 1}, kX, kX, 32);
  CHECK(odd.objection.kind == Kind::Guard && in_place.objection.kind == Kind::Overlap);
  CHECK(launch(executable, {1, 65536, 1}, kOut, kX, 32).objection.kind == Kind::Grid);
  CHECK(launch(executable, {-1, 1, 1}, kOut, kX, 32).objection.kind == Kind::Grid);
  CHECK(!launch(executable, {4, 0, 1}, kOut, kX, 33).objection && seen.launches == 2);
  executable.add(odd.variant, odd.objection, variant(general_launch(), general));
  executable.add(0, {Kind::Overlap}, variant(general_launch(), ordered));

  auto threads_for = [&](auto... call) {
    CHECK(!launch(executable, {500, 2, 1}, call...).objection);
    return seen.launched.threads;
  };
  CHECK(threads_for(kOut, kX, 33) == kGeneral && seen.launched.grid[0] == 500 && seen.rows == 33);
  CHECK(threads_for(kX + 128, kX, 32) == kOrdered);
  CHECK(threads_for(kX + 128, kX, 32, 256) == kFast);  // The rows interleave.
  CHECK(threads_for(kOut, kX, 32, 0) == kOrdered);

  // The driver's refusal of a misaligned map, for which this launch has no guard.
  try {
    launch(executable, {1, 1, 1}, kOut, kX + 2, 32);
    CHECK(!"it throws");
  } catch (const DeviceError& error) {
    CHECK(std::strstr(error.what(), "encoding a tensor map for kernel"));
  }

  // Threads share the table of encoded maps, and each must get its own.
  auto repeat = [&](int64_t x) {
    for (int64_t rows = 16; rows < 200'000; rows += 16)
      CHECK(threads_for(kOut << 20, x, rows) == kFast && int64_t(seen.map.base) == x && seen.map.shape[1] == rows);
  };
  std::thread other(repeat, kX + 16);
  repeat(kX);
  other.join();

  CUcontext left;
  CHECK(!cuCtxGetCurrent(&left) && !left);
}
