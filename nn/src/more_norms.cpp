#include "mantissa/nn/more_norms.h"

#include "mantissa/ops/creation.h"

namespace mantissa::nn {

RMSNorm::RMSNorm(const Shape& shape, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones(shape) : Tensor())),
      shape_(shape),
      eps_(options.eps) {}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones({channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({channels}) : Tensor())),
      groups_(groups),
      eps_(options.eps) {
  if (groups < 1 || channels % groups != 0)
    throw Error("GroupNorm: cannot split ", channels, " channels into ", groups, " groups");
}

}  // namespace mantissa::nn
