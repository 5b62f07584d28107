#include "functions/families.h"

namespace mantissa {

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const LinearCrossEntropyOptions& options) {
  const Tensor loss =
      cross_entropy(reshape(linear(x, weight, options.bias), {-1, weight.size(0)}), flatten(targets),
                    {.ignore_index = options.ignore_index,
                     .reduction = options.reduction,
                     .label_smoothing = options.label_smoothing});
  return options.reduction == Reduction::none ? reshape(loss, targets.shape()) : loss;
}

}  // namespace mantissa
