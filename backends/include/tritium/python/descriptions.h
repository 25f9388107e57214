// Reads the records of backends/launch.py and backends/views.py into those of the core.
#pragma once

#include <deque>

#include "tritium/executable.h"
#include "tritium/launcher.h"

namespace tritium {

struct LoadedVariant : Variant {
  size_t argument_count;
  py::object program;  // the capsule that owns the vendor's device, or None
};

struct LoadedExecutable : Executable {
  size_t argument_count;
};

// The width in bits of "ptr", or of a scalar type as the IR spells it.
inline int bits_of(const std::string& type) {
  if (type == "ptr") return 64;
  if (type.rfind("f8", 0) == 0) return 8;
  return std::stoi(type.substr(type.find_first_of("123456789")));
}

class LaunchReader {
 public:
  LaunchReader(py::handle launch, py::handle argument_types) {
    for (py::handle type : argument_types) argument_bits_.push_back(bits_of(type.cast<std::string>()));
    for (py::handle offset : launch.attr("workspace_offsets")) workspace_starts_.push_back(add(offset));
    for (py::handle parameter : launch.attr("parameters")) launch_.parameters.push_back(read_parameter(parameter));
    for (py::handle guard : launch.attr("guards")) launch_.guards.push_back(add(guard.attr("condition")));
    for (py::handle pair : launch.attr("apart")) {
      auto [a, b] = pair.cast<std::pair<size_t, size_t>>();
      launch_.apart.push_back({checked(a), checked(b)});
    }
    py::tuple blocks = launch.attr("block_counts");
    for (int axis = 0; axis < 3; ++axis) launch_.blocks[axis] = add(blocks[axis]);
  }

  Launch take() { return std::move(launch_); }

 private:
  using Op = Expressions::Op;
  using Type = Launch::Real::Type;

  size_t checked(size_t argument) const {
    if (argument >= argument_bits_.size()) throw py::value_error("a launch reads an argument that the kernel lacks");
    return argument;
  }

  Launch::Index add(py::handle expression) {
    static const std::map<std::string, Op> ops = {
        {"constant", Op::Constant}, {"argument", Op::Argument}, {"grid", Op::Grid}, {"resident", Op::Resident},
        {"storage", Op::Storage},   {"span", Op::Span},         {"add", Op::Add},   {"sub", Op::Sub},
        {"mul", Op::Mul},           {"div", Op::Div},           {"rem", Op::Rem},   {"min", Op::Min},
        {"max", Op::Max},           {"eq", Op::Eq},             {"ne", Op::Ne},     {"lt", Op::Lt},
        {"le", Op::Le},             {"and", Op::And},           {"or", Op::Or}};
    Op op = ops.at(expression.attr("op").cast<std::string>());
    Expressions& all = launch_.expressions;
    if (py::tuple operands = expression.attr("operands"); !operands.empty())
      return all.add(op, add(operands[0]), add(operands[1]));
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(expression.attr("value").ptr(), &overflow);
    if (overflow) return all.add(Op::Add, all.add(Op::Constant, INT64_MAX), all.add(Op::Constant, 1));  // invalid too
    if (op == Op::Argument || op == Op::Storage || op == Op::Span) checked(value);
    if (op == Op::Grid && uint64_t(value) > 2) throw py::value_error("a grid has three axes");
    return all.add(op, value, op == Op::Argument ? argument_bits_[value] : 0);
  }

  Launch::Parameter read_parameter(py::handle parameter) {
    if (py::hasattr(parameter, "box")) return read_map(parameter);
    if (py::hasattr(parameter, "zeroed")) {
      return Launch::Workspace{workspace_starts_.at(workspace_count_++), add(parameter.attr("size")),
                               parameter.attr("alignment").cast<size_t>(), parameter.attr("zeroed").cast<bool>()};
    }
    auto type = parameter.attr("type").cast<std::string>();
    size_t bytes = (bits_of(type) + 7) / 8;
    if (type[0] == 'i' || type == "ptr") return Launch::Integer{add(parameter.attr("value")), bytes};
    if (bytes == 1) throw py::type_error("a kernel cannot take a scalar of type " + type);
    return Launch::Real{type == "bf16" ? Type::BF16 : bytes == 2 ? Type::F16 : bytes == 4 ? Type::F32 : Type::F64,
                        checked(parameter.attr("value").attr("value").cast<size_t>())};
  }

  Launch::TensorMap read_map(py::handle description) {
    py::tuple shape = description.attr("shape"), strides = description.attr("strides"), box = description.attr("box");
    py::tuple walk = description.attr("walk");
    Launch::TensorMap map{};
    size_t rank = map.format.rank = shape.size();
    if (rank > kMostMapRank || box.size() != rank || strides.size() + 1 != rank ||
        (!walk.empty() && walk.size() + 2 != rank))
      throw py::value_error("this device cannot take such a tensor map");
    description.attr("element").cast<std::string>().copy(map.format.element, sizeof map.format.element - 1);
    map.format.swizzle_bytes = description.attr("swizzle").cast<uint32_t>();
    map.format.fills_with_nan = description.attr("fill").cast<std::string>() == "nan";
    map.base = add(description.attr("base"));
    for (size_t dim = 0; dim < rank; ++dim) {
      map.format.box[dim] = box[dim].cast<uint32_t>();
      map.shape[dim] = add(shape[dim]);
      if (dim + 1 < rank) map.strides[dim] = add(strides[dim]);
      for (size_t part = 0; dim < walk.size() && part < 3; ++part)
        map.format.walk[dim][part] = py::tuple(walk[dim])[part].cast<int>();
    }
    return map;
  }

  Launch launch_;
  std::vector<Launch::Index> workspace_starts_;
  size_t workspace_count_ = 0;
  std::vector<int> argument_bits_;
};

// Owns the steps of the views that it reads.
class ViewReader {
 public:
  View read(py::handle view) {
    py::tuple shape = view.attr("shape"), strides = view.attr("strides");
    Step* steps = steps_.emplace_back(shape.size() + 1).data();
    View result(view.attr("address").cast<int64_t>(), view.attr("itemsize").cast<int64_t>(), steps);
    for (size_t dim = shape.size(); dim--;)
      result.add_dimension(shape[dim].cast<int64_t>(), strides[dim].cast<int64_t>());
    return result;
  }

 private:
  std::deque<std::vector<Step>> steps_;
};

}  // namespace tritium
