// A Graph in cuDNN's descriptors. All arithmetic is in f32.

#include "cuda/cudnn/graph.h"

namespace mantissa::ops::cuda {
namespace {

/// cuDNN names the same attributes differently in each pass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name first, second, result, window, alpha, beta;
};

constexpr std::array<PassNames, 3> pass_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

using Descriptors = std::vector<Descriptor>;

Descriptor describe_window(const Window& window) {
  const auto both = [](Size2d size) { return std::array{size.height, size.width}; };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, both(window.stride))
      .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, both(window.padding))
      .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, both(window.padding))
      .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, both(window.dilation))
      .finalize();
}

Descriptor describe_convolution(const PassNames& names, const Window& window, const Descriptors& operands,
                                const Descriptor& result) {
  return Descriptor(names.operation)
      .set_part(names.window, describe_window(window))
      .set_part(names.first, operands[0])
      .set_part(names.second, operands[1])
      .set_part(names.result, result)
      .set(names.alpha, 1.0F)
      .set(names.beta, 0.0F);
}

Descriptor describe_pointwise(cudnnPointwiseMode_t mode, int64_t axis, const Descriptors& operands,
                              const Descriptor& result) {
  Descriptor formula(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  formula.set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC,
           mode == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_GEN_INDEX) formula.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (size_t i = 0; i < operands.size(); ++i) operation.set_part(names[i], operands[i]);
  return operation.set_part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, formula.finalize())
      .set_part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
}

Descriptor describe_reduction(cudnnReduceTensorOp_t reducer, const Descriptor& x, const Descriptor& result) {
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, reducer).set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  return Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set_part(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings.finalize())
      .set_part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
      .set_part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result);
}

Descriptor describe_matmul(const Descriptors& operands, const Descriptor& result) {
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT);
  return Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      .set_part(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings.finalize())
      .set_part(CUDNN_ATTR_OPERATION_MATMUL_ADESC, operands[0])
      .set_part(CUDNN_ATTR_OPERATION_MATMUL_BDESC, operands[1])
      .set_part(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result);
}

Descriptor describe_reshape(const Descriptor& x, const Descriptor& result) {
  return Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      .set_part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x)
      .set_part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result);
}

}  // namespace

Descriptor Graph::describe_slot(size_t index) const {
  const Slot& slot = slots_[index];
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id_of(index))
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, slot.type)
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, slot.shape)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, slot.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, slot.place == Place::nowhere)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, slot.place == Place::scalar);
}

Descriptor Graph::describe_node(const Node& node, std::span<const Descriptor> tensors) const {
  Descriptors operands;
  for (const std::optional<Value>& operand : node.operands) {
    if (operand) operands.push_back(tensors[static_cast<size_t>(*operand)]);
  }
  const Descriptor& result = tensors[static_cast<size_t>(node.result)];
  switch (node.kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return describe_pointwise(static_cast<cudnnPointwiseMode_t>(node.mode), node.axis, operands, result);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return describe_reduction(static_cast<cudnnReduceTensorOp_t>(node.mode), operands[0], result);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return describe_matmul(operands, result);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return describe_reshape(operands[0], result);
    default:
      return describe_convolution(pass_names.at(node.mode), window_, operands, result);
  }
}

std::optional<Descriptor> Graph::describe() const {
  std::vector<Descriptor> tensors;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!tensors.emplace_back(describe_slot(i)).try_finalize()) return {};
  }
  std::vector<Descriptor> operations;
  for (const Node& node : nodes_) {
    if (!operations.emplace_back(describe_node(node, tensors)).try_finalize()) return {};
  }
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, cudnn_handle())
      .set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (!graph.try_finalize()) return {};
  return graph;
}

}  // namespace mantissa::ops::cuda
