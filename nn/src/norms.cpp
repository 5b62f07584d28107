#include "mantissa/nn/norms.h"

#include "mantissa/nn/layer_settings.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

std::string describe_features(const Shape& shape) {
  return shape.size() == 1 ? concat(shape[0]) : concat(shape);
}

}  // namespace

LayerNorm::LayerNorm(const Shape& shape, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones(shape) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros(shape) : Tensor())),
      shape_(shape),
      options_{options.eps, options.activation} {}

std::string LayerNorm::extra_repr() const {
  return LayerSettings(describe_features(shape_))
      .add("eps", options_.eps, Options().eps)
      .add("affine", weight.defined(), true)
      .add(options_.activation);
}

RMSNorm::RMSNorm(const Shape& shape, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones(shape) : Tensor())),
      shape_(shape),
      eps_(options.eps) {}

std::string RMSNorm::extra_repr() const {
  return LayerSettings(describe_features(shape_))
      .add("eps", eps_, Options().eps)
      .add("affine", weight.defined(), true);
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones({channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({channels}) : Tensor())),
      groups_(groups),
      channels_(channels),
      eps_(options.eps) {
  if (groups < 1 || channels % groups != 0)
    throw Error("GroupNorm: cannot split ", channels, " channels into ", groups, " groups");
}

std::string GroupNorm::extra_repr() const {
  return LayerSettings(groups_, ", ", channels_)
      .add("eps", eps_, Options().eps)
      .add("affine", weight.defined(), true);
}

BatchNorm::BatchNorm(int64_t channels, const Options& options)
    : weight(add_parameter("weight", options.affine ? ones({channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({channels}) : Tensor())),
      running_mean(add_buffer("running_mean", zeros({channels}))),
      running_var(add_buffer("running_var", ones({channels}))),
      num_batches_tracked(add_buffer("num_batches_tracked", zeros({}, {DType::i64}))),
      options_(options) {}

Tensor BatchNorm::forward(const Tensor& x) {
  // One value has no spread. An epoch's last batch may be such a one, and takes the running statistics.
  const bool is_lone_value = x.rank() >= 2 && x.numel() == x.size(1);
  const bool measures = is_training() && !(is_lone_value && num_batches_tracked.item<int64_t>() > 0);
  Tensor output = batch_norm(x, running_mean, running_var, weight, bias,
                             {measures, options_.momentum, options_.eps, options_.activation});
  if (measures)
    ops::map_into(ops::Formula::add, num_batches_tracked, num_batches_tracked,
                  ops::integer_scalar(1, Device::cpu));
  return output;
}

std::string BatchNorm::extra_repr() const {
  return LayerSettings(running_mean.numel())
      .add("eps", options_.eps, Options().eps)
      .add("momentum", options_.momentum, Options().momentum)
      .add("affine", options_.affine, true)
      .add(options_.activation);
}

}  // namespace mantissa::nn
