#include "cuda/launch/queue.h"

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

}  // namespace mantissa::ops::cuda
