#pragma once

#include <array>
#include <string>

#include "host_gpu/cudnn/record.h"

#include "mantissa/core/dtype.h"

// An operation graph, read back from what cuDNN was told.

namespace host_gpu::cudnn {

using Sizes = std::array<int64_t, 4>;

struct Array {
  int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  /// From its first element to its last, gaps included.
  int64_t extent() const;
  /// Axes of size 1 broadcast.
  int64_t offset(const Sizes& index) const {
    int64_t total = 0;
    for (int axis = 0; axis < 4; ++axis) total += sizes[axis] == 1 ? 0 : index[axis] * strides[axis];
    return total;
  }
  bool is_in_memory() const { return !is_virtual && !is_by_value; }

  int64_t id;
  mantissa::DType dtype;
  Sizes sizes, strides;
  int64_t alignment;
  bool is_virtual, is_by_value;
};

struct Window {
  std::vector<int64_t> stride, padding, dilation;
};

enum class Kind : uint8_t { convolution, pointwise, reduction, matmul, reshape };

struct Operation {
  Kind kind;
  std::vector<Array> operands;
  Array result;
  int mode = 0;  ///< A pointwise mode, a reducer, or which of a convolution's x, w and y is the result.
  int64_t axis = 0;
  Window window;

  /// A convolution's x, w and y.
  std::array<Array, 3> in_forward_order() const;
};

struct Graph {
  /// Ends the process if the graph breaks a contract.
  explicit Graph(const Record& description);

  bool is_attention() const { return operations.front().kind != Kind::convolution; }
  mantissa::DType operand_dtype() const { return operations.front().operands.front().dtype; }
  std::string name() const;

  std::vector<Operation> operations;
  std::map<int64_t, Array> given;  ///< Those that are not virtual, by their ids.
};

using Addresses = std::map<int64_t, void*>;

/// Computes each operation in turn, in double precision, and rounds its result to the declared type. With
/// `tf32`, a convolution first rounds its f32 operands.
void interpret(const Graph& graph, const Addresses& addresses, bool tf32);

}  // namespace host_gpu::cudnn
