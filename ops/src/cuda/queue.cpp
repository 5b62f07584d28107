#include "cuda/queue.h"

#include <algorithm>

#include "mantissa/core/error.h"

namespace mantissa::ops::cuda {

const void* address_of(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  if (tensor.device() != Device::cuda)
    throw Error("a GPU kernel was given a tensor of shape ", tensor.shape(), " that is on the ",
                tensor.device());
  return tensor.bytes();
}

void* mutable_address_of(Tensor& tensor) {
  return address_of(tensor) != nullptr ? tensor.mutable_bytes() : nullptr;
}

Elements reader(const Tensor& tensor, const Axes& order, const Shape& shape) {
  if (!tensor.defined()) return {};
  const auto [sizes, strides] = merge_axes(tensor, order, shape);
  Elements elements{const_cast<void*>(address_of(tensor)), tensor.dtype(), strides[0], sizes.size() - 1};
  std::reverse_copy(sizes.begin() + 1, sizes.end(), elements.sizes);
  std::reverse_copy(strides.begin() + 1, strides.end(), elements.strides);
  return elements;
}

Elements reader(const Tensor& tensor, const Axes& order) {
  return tensor.defined() ? reader(tensor, order, tensor.shape()) : Elements();
}

Elements writer(Tensor& tensor, const Axes& order) {
  Elements elements = reader(tensor, order);
  elements.data = mutable_address_of(tensor);
  return elements;
}

}  // namespace mantissa::ops::cuda
