#include "mantissa/nn/norms.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {

LayerNorm::LayerNorm(const Shape& shape, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones(shape) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros(shape) : Tensor())),
      shape_(shape),
      options_{options.eps, options.activation} {}

BatchNorm::BatchNorm(int64_t channels, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones({channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({channels}) : Tensor())),
      running_mean(add_buffer("running_mean", zeros({channels}))),
      running_var(add_buffer("running_var", ones({channels}))),
      num_batches_tracked(add_buffer("num_batches_tracked", zeros({}, {DType::i64}))),
      options_(options) {}

Tensor BatchNorm::forward(const Tensor& x) {
  Tensor output = batch_norm(x, running_mean, running_var, weight, bias,
                             {is_training(), options_.momentum, options_.eps, options_.activation});
  if (is_training())
    ops::map_into(ops::Formula::add, num_batches_tracked, num_batches_tracked,
                  ops::integer_scalar(1, x.device()));
  return output;
}

}  // namespace mantissa::nn
