#include "mantissa/nn/init.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/lora.h"

namespace mantissa::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const Options& options)
    : weight(
          add_parameter("weight", init::fan_in_uniform(options.transposed ? Shape{in_features, out_features}
                                                                          : Shape{out_features, in_features},
                                                       in_features))),
      bias(
          add_parameter("bias", options.bias ? init::fan_in_uniform({out_features}, in_features) : Tensor())),
      activation_(options.activation),
      is_transposed_(options.transposed) {}

Linear::Linear(const Parameter& tied)
    : weight(add_parameter("weight", tied)), bias(add_parameter("bias", Tensor())) {}

Tensor Linear::forward(const Tensor& x) const {
  const auto product = is_transposed_ ? transposed_linear : linear;
  if (lora_down_ == nullptr) return product(x, weight, bias, activation_);
  const Tensor sum = product(x, weight, bias, Activation::none) + (*lora_up_)((*lora_down_)(x)*lora_scale_);
  return activation_ == Activation::none ? sum : activation_ == Activation::relu ? relu(sum) : gelu(sum);
}

Tensor Linear::cross_entropy(const Tensor& x, const Tensor& targets,
                             LinearCrossEntropyOptions options) const {
  if (options.bias.defined()) throw Error("Linear: cross_entropy() takes the layer's own bias, and no other");
  const Call entered(*this);
  options.bias = bias;
  if (lora_down_ == nullptr && !is_transposed_ && activation_ == Activation::none)
    return linear_cross_entropy(x, weight, targets, options);
  const Tensor loss =
      mantissa::cross_entropy(reshape(forward(x), {-1, out_features()}), flatten(targets),
                              {{}, options.ignore_index, options.reduction, options.label_smoothing});
  return options.reduction == Reduction::none ? reshape(loss, targets.shape()) : loss;
}

void Linear::add_adapter(int64_t rank, double scale) {
  lora_down_ = &add<Linear>(lora_down_name, in_features(), rank, Options{.bias = false});
  lora_up_ = &add<Linear>(lora_up_name, rank, out_features(), Options{.bias = false});
  lora_up_->weight.assign(zeros_like(lora_up_->weight));
  lora_scale_ = scale;
  // Saved, so that the weights alone are enough to merge.
  add_buffer(lora_scale_name, full({}, scale));
  set_device(weight.device());
}

std::string Linear::extra_repr() const {
  return LayerSettings(in_features(), ", ", out_features())
      .add("bias", bias.defined(), true)
      .add(activation_)
      .add("transposed", is_transposed_, false);
}

}  // namespace mantissa::nn
