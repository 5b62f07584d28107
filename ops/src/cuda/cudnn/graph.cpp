#include "cuda/cudnn/graph.h"

#include <bit>

#include "cuda/launch/queue.h"

namespace mantissa::ops::cuda {
namespace {

constexpr auto pointwise = CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;

cudnnDataType_t cudnn_type_of(DType dtype) {
  if (dtype == DType::f32) return CUDNN_DATA_FLOAT;
  return dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

}  // namespace

Graph::Slot Graph::row_major(const Shape& shape, cudnnDataType_t type) {
  return {shape, packed_strides(shape, {0, 1, 2, 3}), type};
}

Graph::Value Graph::add(const Slot& slot) {
  slots_.push_back(slot);
  return static_cast<Value>(slots_.size() - 1);
}

Graph::Value Graph::add(Node node, const Slot& result) {
  node.result = add(result);
  nodes_.push_back(node);
  return node.result;
}

Graph::Slot Graph::bind(const Tensor& tensor, void* address) {
  arguments_.addresses.at(tensors_.size()) = address;
  tensors_.push_back(tensor);
  return {tensor.shape(), tensor.strides(), cudnn_type_of(tensor.dtype()), Place::memory,
          tensors_.size() - 1};
}

Graph::Value Graph::input(const Tensor& tensor) {
  if (tensors_.empty()) operand_dtype_ = tensor.dtype();
  return add(bind(tensor, const_cast<void*>(address_of(tensor))));
}

Graph::Value Graph::scalar(float number) {
  arguments_.scalar_bits.at(scalar_count_) = std::bit_cast<uint32_t>(number);
  return add({{1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_FLOAT, Place::scalar, scalar_count_++});
}

Graph::Value Graph::store(Value result, Tensor tensor) {
  at(result) = bind(tensor, mutable_address_of(tensor));
  return result;
}

Graph::Value Graph::narrow(Value result, DType dtype) {
  at(result).type = cudnn_type_of(dtype);
  return result;
}

Graph::Value Graph::map(cudnnPointwiseMode_t mode, Value x, std::optional<Value> other) {
  return add({pointwise, {x, other}, mode}, row_major(at(x).shape));
}

// cuDNN recognises this form as a causal mask, and skips the blocks that it hides.
Graph::Value Graph::lower_triangle(Value x, Value filler) {
  const Shape shape = at(x).shape;
  const Value row = add({pointwise, {x}, CUDNN_POINTWISE_GEN_INDEX, 2}, row_major(shape, CUDNN_DATA_INT32));
  const Value column =
      add({pointwise, {x}, CUDNN_POINTWISE_GEN_INDEX, 3}, row_major(shape, CUDNN_DATA_INT32));
  const Value is_lower =
      add({pointwise, {row, column}, CUDNN_POINTWISE_CMP_GE}, row_major(shape, CUDNN_DATA_BOOLEAN));
  return add({pointwise, {x, filler, is_lower}, CUDNN_POINTWISE_BINARY_SELECT}, row_major(shape));
}

Graph::Value Graph::reduce_rows(cudnnReduceTensorOp_t reducer, Value x) {
  Shape shape = at(x).shape;
  shape.back() = 1;
  return add({CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, {x}, reducer}, row_major(shape));
}

Graph::Value Graph::transpose(Value x) {
  Slot transposed{at(x).shape, at(x).strides, at(x).type};
  std::swap(transposed.shape[2], transposed.shape[3]);
  std::swap(transposed.strides[2], transposed.strides[3]);
  return add({CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, {x}}, transposed);
}

Graph::Value Graph::matmul(Value a, Value b) {
  Shape shape = at(a).shape;
  shape.back() = at(b).shape.back();
  return add({CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, {a, b}}, row_major(shape));
}

Graph::Value Graph::convolve(Pass pass, Value first, Value second, const Shape& shape, const Window& window) {
  window_ = window;
  // The input's channels and the weight's are equal only without groups.
  has_dense_convolution_ = at(first).shape[1] == (pass == Pass::output ? at(second).shape : shape)[1];
  return add({CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, {first, second}, static_cast<int>(pass)},
             {shape, packed_strides(shape, channels_last())});
}

PlanKey Graph::key() const {
  PlanKey key{std::ssize(slots_)};
  for (const Slot& slot : slots_) {
    key.insert(key.end(), {slot.type, static_cast<int64_t>(slot.place), static_cast<int64_t>(slot.argument)});
    for (const Dims* dims : {&slot.shape, &slot.strides}) key.insert(key.end(), dims->begin(), dims->end());
  }
  for (const Node& node : nodes_) {
    key.insert(key.end(), {node.kind, node.mode, node.axis, static_cast<int64_t>(node.result)});
    for (const auto& operand : node.operands) key.push_back(operand ? static_cast<int64_t>(*operand) : -1);
  }
  for (const Size2d size : {window_.stride, window_.padding, window_.dilation})
    key.insert(key.end(), {size.height, size.width});
  return key;
}

std::vector<Graph::Binding> Graph::bindings() const {
  std::vector<Binding> found;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].place != Place::nowhere)
      found.push_back({id_of(i), slots_[i].place == Place::scalar, slots_[i].argument});
  }
  return found;
}

}  // namespace mantissa::ops::cuda
