#include <algorithm>
#include <cmath>
#include <limits>

#include "host_gpu/cudnn/graph.h"
#include "host_gpu/numbers.h"

namespace host_gpu::cudnn {
namespace {

/// An array's values, at the places that its strides give them.
using Values = std::vector<double>;

template <class Visit>
void for_each_index(const Sizes& sizes, Visit visit) {
  Sizes i{};
  for (i[0] = 0; i[0] < sizes[0]; ++i[0]) {
    for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
      for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
        for (i[3] = 0; i[3] < sizes[3]; ++i[3]) visit(i);
      }
    }
  }
}

double rounded(double value, DType dtype) {
  return visit_dtype(dtype,
                     [&]<class T>(T) { return mantissa::convert<double>(mantissa::convert<T>(value)); });
}

double pointwise(int mode, const std::array<double, 3>& operands) {
  const auto [x, b, t] = operands;
  // clang-format off
  switch (mode) {
    case CUDNN_POINTWISE_ADD:           return x + b;
    case CUDNN_POINTWISE_SUB:           return x - b;
    case CUDNN_POINTWISE_MUL:           return x * b;
    case CUDNN_POINTWISE_DIV:           return x / b;
    case CUDNN_POINTWISE_EXP:           return std::exp(x);
    case CUDNN_POINTWISE_LOG:           return std::log(x);
    case CUDNN_POINTWISE_CMP_GE:        return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: break;
  }
  // clang-format on
  require(mode == CUDNN_POINTWISE_IDENTITY, "the stand-in knows the pointwise mode");
  return x;
}

/// Calls `visit` with the places in x, w and y of each term.
template <class Visit>
void for_each_term(const Operation& convolution, Visit visit) {
  const std::array<Array, 3> arrays = convolution.in_forward_order();
  const Array &x = arrays[0], &w = arrays[1], &y = arrays[2];
  const Window& window = convolution.window;
  const int64_t filters_in_group = y.sizes[1] / (x.sizes[1] / w.sizes[1]);
  for_each_index(y.sizes, [&](const Sizes& at) {
    const int64_t out = y.offset(at), first_channel = at[1] / filters_in_group * w.sizes[1];
    for (int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int64_t down = tap / w.sizes[3], across = tap % w.sizes[3];
      const int64_t row = at[2] * window.stride[0] - window.padding[0] + down * window.dilation[0];
      const int64_t column = at[3] * window.stride[1] - window.padding[1] + across * window.dilation[1];
      if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) continue;
      const int64_t in = x.offset({at[0], first_channel, row, column}),
                    weight = w.offset({at[1], 0, down, across});
      for (int64_t channel = 0; channel < w.sizes[1]; ++channel)
        visit(std::array{in + channel, weight + channel, out});
    }
  });
}

class Interpreter {
 public:
  Interpreter(const Addresses& addresses, bool tf32) : addresses_(addresses), tf32_(tf32) {}

  void run(const Operation& operation) {
    std::vector<Values> operands;
    for (const Array& operand : operation.operands) operands.push_back(read(operand));
    Values result(operation.result.extent());
    // clang-format off
    switch (operation.kind) {
      case Kind::convolution: convolve(operation, operands, result); break;
      case Kind::pointwise:   map(operation, operands, result); break;
      case Kind::reduction:   reduce(operation, operands[0], result); break;
      case Kind::matmul:      multiply(operation, operands, result); break;
      case Kind::reshape:     result = operands[0]; break;
    }
    // clang-format on
    write(operation.result, std::move(result));
  }

 private:
  Values read(const Array& array) const {
    if (array.is_virtual) return virtuals_.at(array.id);
    const Numbers numbers(addresses_.at(array.id), array.dtype);
    Values values(array.extent());
    for_each_index(array.sizes, [&](const Sizes& i) { values[array.offset(i)] = numbers[array.offset(i)]; });
    return values;
  }

  void write(const Array& array, Values values) {
    if (array.is_virtual) {
      for (double& value : values) value = rounded(value, array.dtype);
      virtuals_[array.id] = std::move(values);
      return;
    }
    const Numbers numbers(addresses_.at(array.id), array.dtype);
    for_each_index(array.sizes,
                   [&](const Sizes& i) { numbers.set(array.offset(i), values[array.offset(i)]); });
  }

  void convolve(const Operation& operation, std::vector<Values>& operands, Values& result) const {
    for (Values& operand : operands) {
      for (double& value : operand) value = as_factor(value, tf32_);
    }
    const int writes = operation.mode, first = writes == 0 ? 1 : 0, second = writes == 2 ? 1 : 2;
    for_each_term(operation, [&](const auto& places) {
      result[places[writes]] += operands[0][places[first]] * operands[1][places[second]];
    });
  }

  static void map(const Operation& operation, const std::vector<Values>& operands, Values& result) {
    for_each_index(operation.result.sizes, [&](const Sizes& index) {
      std::array<double, 3> values{};
      for (size_t i = 0; i < operands.size(); ++i)
        values[i] = operands[i][operation.operands[i].offset(index)];
      result[operation.result.offset(index)] = operation.mode == CUDNN_POINTWISE_GEN_INDEX
                                                   ? static_cast<double>(index[operation.axis])
                                                   : pointwise(operation.mode, values);
    });
  }

  static void reduce(const Operation& operation, const Values& x, Values& result) {
    const bool is_sum = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
    require(is_sum || operation.mode == CUDNN_REDUCE_TENSOR_MAX, "the stand-in knows the reducer");
    std::ranges::fill(result, is_sum ? 0 : std::numeric_limits<double>::lowest());
    for_each_index(operation.operands[0].sizes, [&](const Sizes& index) {
      double& total = result[operation.result.offset(index)];
      const double term = x[operation.operands[0].offset(index)];
      total = is_sum ? total + term : std::fmax(total, term);
    });
  }

  /// Tensor cores take both operands in one type, whatever a virtual first one declares.
  static void multiply(const Operation& operation, std::vector<Values>& operands, Values& result) {
    const Array &a = operation.operands[0], &b = operation.operands[1];
    require(a.sizes[3] == b.sizes[2], "a product's operands fit each other");
    for (double& value : operands[0]) value = rounded(value, b.dtype);
    for_each_index(operation.result.sizes, [&](const Sizes& i) {
      const int64_t row = a.offset({i[0], i[1], i[2], 0}), column = b.offset({i[0], i[1], 0, i[3]});
      double& sum = result[operation.result.offset(i)];
      for (int64_t k = 0; k < a.sizes[3]; ++k)
        sum += operands[0][row + k * a.strides[3]] * operands[1][column + k * b.strides[2]];
    });
  }

  const Addresses& addresses_;
  bool tf32_;
  std::map<int64_t, Values> virtuals_;
};

}  // namespace

void interpret(const Graph& graph, const Addresses& addresses, bool tf32) {
  Interpreter interpreter(addresses, tf32);
  for (const Operation& operation : graph.operations) interpreter.run(operation);
}

}  // namespace host_gpu::cudnn
