#pragma once

#include <optional>

#include "cuda/cudnn/descriptor.h"

#include "mantissa/core/tensor.h"
#include "mantissa/ops/window.h"

namespace mantissa::ops::cuda {

/// Which of a convolution's three tensors is computed from the other two.
enum class Pass : uint8_t { output, input_gradient, weight_gradient };

/// Operations on tensors of rank 4, for cuDNN to run as one. This is plain data, which is cheap to write down
/// at every call; cuDNN sees it only when there is no plan for it yet.
///
/// The result of an operation is f32 and never reaches memory, unless it is narrowed or stored.
class Graph {
 public:
  enum class Value : uint8_t {};

  /// What may differ between two runs of one plan.
  struct Arguments {
    std::array<void*, 13> addresses{};
    std::array<uint32_t, 4> scalar_bits{};
  };

  /// `tensor` is floating and aligned to 16 bytes, here and in store(). The first input is an operand of the
  /// products.
  Value input(const Tensor& tensor);
  Value scalar(float number);
  Value store(Value result, Tensor tensor);
  Value narrow(Value result, DType dtype);

  /// The result has the shape of `x`, to which `other` broadcasts.
  Value map(cudnnPointwiseMode_t mode, Value x, std::optional<Value> other = {});
  /// `x` on and below the diagonal of its matrices, and `filler` above it.
  Value lower_triangle(Value x, Value filler);
  Value reduce_rows(cudnnReduceTensorOp_t reducer, Value x);
  Value transpose(Value x);
  Value matmul(Value a, Value b);
  /// From the other two of the input, the weight and the output, in that order. It must be the first
  /// operation.
  Value convolve(Pass pass, Value first, Value second, const Shape& shape, const Window& window);

  DType operand_dtype() const { return operand_dtype_; }
  bool has_convolution() const { return nodes_.front().kind == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR; }
  /// One without groups.
  bool has_dense_convolution() const { return has_dense_convolution_; }
  const Arguments& arguments() const { return arguments_; }
  /// Equal for two graphs that differ only in their arguments.
  PlanKey key() const;

  /// As cuDNN's operation graph, or nothing if cuDNN turns it down.
  std::optional<Descriptor> describe() const;
  /// cuDNN's numbers for the tensors and scalars in use, and where each lies among the arguments.
  struct Binding {
    int64_t id;
    bool is_scalar;
    size_t index;
  };
  std::vector<Binding> bindings() const;

 private:
  enum class Place : uint8_t { nowhere, memory, scalar };

  struct Slot {
    Shape shape;
    Strides strides;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    Place place = Place::nowhere;
    size_t argument = 0;
  };

  struct Node {
    cudnnBackendDescriptorType_t kind;
    std::array<std::optional<Value>, 3> operands;
    int mode = 0;  ///< A pointwise mode, a reducer or a Pass.
    int64_t axis = 0;
    Value result{};
  };

  static int64_t id_of(size_t slot) { return static_cast<int64_t>(slot) + 1; }
  static Slot row_major(const Shape& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT);
  Slot& at(Value value) { return slots_[static_cast<size_t>(value)]; }
  Value add(const Slot& slot);
  Value add(Node node, const Slot& result);
  Slot bind(const Tensor& tensor, void* address);

  Descriptor describe_slot(size_t index) const;
  Descriptor describe_node(const Node& node, std::span<const Descriptor> tensors) const;

  std::vector<Slot> slots_;
  std::vector<Node> nodes_;
  Window window_;
  bool has_dense_convolution_ = false;
  DType operand_dtype_ = DType::f32;
  Arguments arguments_;
  std::vector<Tensor> tensors_;  ///< So that no later allocation reuses their memory.
  size_t scalar_count_ = 0;
};

}  // namespace mantissa::ops::cuda
