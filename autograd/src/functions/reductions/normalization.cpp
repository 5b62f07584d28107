#include "mantissa/autograd/functions/normalization.h"

#include "functions/families.h"

#include "mantissa/autograd/journal.h"
#include "mantissa/autograd/parameter.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/normalization.h"

namespace mantissa {
namespace {

using detail::Tensors;
using ops::Formula;

constexpr OpDef layer_norm_def{"layer_norm", PrecisionClass::fp32, {Role::activation, Role::state}};
constexpr OpDef rms_norm_def{"rms_norm", PrecisionClass::fp32, {Role::activation, Role::state}};
constexpr OpDef batch_norm_def{"batch_norm", PrecisionClass::as_is, {Role::activation, Role::state}};

/// What these norms share. Inputs 1 and 2 are the weight and the bias, and the kernels see input 0 as a
/// matrix with a column for each of their values.
class Normalizer : public Composite {
 public:
  Normalizer(const OpDef& def, double eps, Activation activation)
      : Composite(def), eps_(eps), activation_(activation) {}

  Tensors body(Inputs inputs) final {
    const Tensor x = permute(inputs[0], order_);
    const auto [centred, variance] = centre(x, inputs);
    Tensor y = centred * ((inputs[1].defined() ? inputs[1] : ones({}, x.options())) / sqrt(variance + eps_));
    if (inputs[2].defined()) y = y + inputs[2];
    Axes original_order = order_;
    for (int i = 0; i < order_.size(); ++i) original_order[order_[i]] = i;
    if (activation_ != Activation::none) y = activation_ == Activation::relu ? relu(y) : gelu(y);
    return {permute(y, original_order)};
  }

  Attributes attributes() const override {
    return {{"eps", eps_},
            {"shape", features_},
            {"measures", measures()},
            {"relu", activation_ == Activation::relu},
            {"gelu", activation_ == Activation::gelu}};
  }

 protected:
  /// In `order`, the axes of input 0 end with those whose sizes are `features`.
  void arrange(Inputs inputs, const Axes& order, const Shape& features) {
    for (const Tensor& state : inputs.subspan(1)) {
      if (state.defined() && state.shape() != features) {
        throw Error(name(), ": for an input of shape ", inputs[0].shape(),
                    " the other tensors must have the shape ", features, ", but one has ", state.shape());
      }
    }
    if (!(eps_ >= 0)) throw Error(name(), ": eps cannot be negative, but is ", eps_);
    order_ = order;
    features_ = features;
    matrix_ = {1, element_count(features)};
    for (const int64_t axis : order.slice(0, order.size() - features.size()))
      matrix_[0] *= inputs[0].size(axis);
  }

  /// For the body: `x`, whose features are last, less its mean; and its variance.
  virtual std::pair<Tensor, Tensor> centre(const Tensor& x, Inputs inputs) = 0;
  /// For the fused kernel. It also fills in the statistics.
  virtual Tensor normalize(Forward& call, const Tensor& matrix, ops::Normalization& normalization) = 0;
  /// Whether the statistics are the input's own.
  virtual bool measures() const = 0;
  bool is_centred() const { return &def() != &rms_norm_def; }
  double eps() const { return eps_; }
  int64_t rows() const { return matrix_[0]; }

 private:
  bool has_fused_kernel(const Forward& /*call*/) const final { return true; }

  Tensor fused_forward(Forward& call) final {
    const auto vector_or = [&](const Tensor& given, double fill) {
      return given.defined() ? ops::reshape(ops::contiguous(given), {matrix_[1]})
                             : full({matrix_[1]}, fill, {DType::f32, call.input(0).device()});
    };
    const Tensor input = as_matrix(call.input(0));
    ops::Normalization n{.gain = vector_or(call.input(1), 1),
                         .bias = vector_or(call.input(2), 0),
                         .activation = activation_,
                         .is_centred = is_centred()};
    const Tensor output = normalize(call, input, n);
    // If that took a copy, backward need not make it again.
    if (!input.shares_storage_with(call.input(0)))
      call.replace_saved(0, from_matrix(input, call.input(0).shape()));
    call.save({n.mean, n.inverse_deviation, n.gain, n.bias});
    return from_matrix(output, call.input(0).shape());
  }

  void fused_backward(Backward& call) final {
    const size_t first = call.input_count();
    const ops::Normalization n{call.saved(first),     call.saved(first + 1), call.saved(first + 2),
                               call.saved(first + 3), activation_,           &def() != &batch_norm_def,
                               is_centred()};
    const ops::NormGradients gradients =
        ops::normalize_backward(as_matrix(call.grad()), as_matrix(call.saved(0)), n, measures(),
                                call.needs_grad(0) ? std::optional(call.grad_dtype(0)) : std::nullopt);
    if (call.needs_grad(0)) call.set_grad(0, from_matrix(gradients.input, call.input_shape(0)));
    if (call.needs_grad(1)) call.set_grad(1, ops::reshape(gradients.gain, call.input_shape(1)));
    if (call.needs_grad(2)) call.set_grad(2, ops::reshape(gradients.bias, call.input_shape(2)));
  }

  Tensor as_matrix(const Tensor& x) const { return ops::reshape(view::permute(x, order_), matrix_); }
  Tensor from_matrix(const Tensor& matrix, const Shape& shape) const {
    return matrix.as_strided(shape, packed_strides(shape, order_), 0);
  }

  double eps_;
  Activation activation_;
  Axes order_;
  Shape features_, matrix_;
};

/// Layer norm and RMS norm.
class RowNorm final : public Normalizer {
 public:
  RowNorm(const OpDef& def, const Shape& shape, const LayerNormOptions& options)
      : Normalizer(def, options.eps, options.activation), shape_(shape) {}

  void validate(Inputs inputs) override {
    const int rank = inputs[0].rank();
    if (shape_.empty() || shape_.size() > rank ||
        inputs[0].shape().slice(rank - shape_.size(), rank) != shape_)
      throw Error(name(), ": the input's shape ", inputs[0].shape(), " does not end with ", shape_);
    arrange(inputs, Axes::iota(rank), shape_);
  }

 private:
  std::pair<Tensor, Tensor> centre(const Tensor& x, Inputs /*inputs*/) override {
    const Axes features = Axes::iota(x.rank()).slice(x.rank() - shape_.size(), x.rank());
    const Tensor centred = is_centred() ? x - mean(x, features, /*keepdim=*/true) : x;
    return {centred, mean(centred * centred, features, /*keepdim=*/true)};
  }

  Tensor normalize(Forward& /*call*/, const Tensor& matrix, ops::Normalization& normalization) override {
    return ops::normalize_rows(matrix, static_cast<float>(eps()), normalization);
  }
  bool measures() const override { return true; }

  Shape shape_;
};

/// Inputs 3 and 4 are the running mean and variance.
class BatchNorm final : public Normalizer {
 public:
  explicit BatchNorm(const BatchNormOptions& options)
      : Normalizer(batch_norm_def, options.eps, options.activation),
        training_(options.training),
        momentum_(options.momentum) {}

  void validate(Inputs inputs) override {
    const Tensor& x = inputs[0];
    if (x.rank() < 2) throw Error("batch_norm: needs [batch, channels, ...], but the shape is ", x.shape());
    Axes order = Axes::iota(x.rank());
    order.erase(1);
    order.push_back(1);
    arrange(inputs, order, {x.size(1)});
    if (training_ && rows() < 2)
      throw InputError("batch_norm: training needs more than one value for each channel, but the shape is ",
                       x.shape());
    if (!(momentum_ >= 0 && momentum_ <= 1))
      throw Error("batch_norm: the momentum must be from 0 to 1, but is ", momentum_);
    for (const Tensor& running : inputs.subspan(3)) {
      if (!running.defined() && !training_)
        throw Error("batch_norm: outside training it needs both running statistics");
      if (running.defined() && training_ && (running.dtype() != DType::f32 || is_parameter(running)))
        throw Error("batch_norm: running statistics must be f32 tensors, and no parameters, to be updated");
    }
  }

 private:
  std::pair<Tensor, Tensor> centre(const Tensor& x, Inputs inputs) override {
    if (!training_) return {x - inputs[3], inputs[4]};
    const Axes rows = Axes::iota(x.rank() - 1);
    const Tensor average = mean(x, rows), centred = x - average, variance = mean(centred * centred, rows);
    ops::update_running_moments(running_to_update(inputs), {average, variance}, this->rows());
    return {centred, variance};
  }

  Tensor normalize(Forward& call, const Tensor& matrix, ops::Normalization& normalization) override {
    if (call.needs_grad(3) || call.needs_grad(4))
      throw Error("batch_norm: running statistics take no gradient; detach() them");
    // The running statistics may move on before the body runs.
    const bool keeps_running = !training_ && (call.needs_grad(0) || call.needs_grad(1) || call.needs_grad(2));
    if (training_) {
      ops::measure_columns(matrix, static_cast<float>(eps()), running_to_update(call.inputs()),
                           normalization);
    } else {
      normalization.mean = ops::clone(call.input(3));
      normalization.inverse_deviation =
          ops::map(Formula::inverse_root, DType::f32, call.input(4), ops::number(eps()));
    }
    call.replace_saved(3, detail::only_if(keeps_running, normalization.mean));
    call.replace_saved(4, keeps_running ? ops::clone(call.input(4)) : Tensor());
    return ops::normalize_columns(matrix, normalization);
  }

  /// They move only the first time that the op runs.
  ops::RunningMoments running_to_update(Inputs inputs) {
    if (std::exchange(has_updated_, true)) return {};
    return {{inputs[3], inputs[4]}, static_cast<float>(momentum_)};
  }

  bool measures() const override { return training_; }

  bool training_;
  double momentum_;
  bool has_updated_ = false;
};

}  // namespace

detail::OpList detail::normalization_ops() { return {&layer_norm_def, &rms_norm_def, &batch_norm_def}; }

Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  if (options.activation == Activation::gelu) return gelu(layer_norm(x, shape, weight, bias, {options.eps}));
  return dispatch(std::make_unique<RowNorm>(layer_norm_def, shape, options), {x, weight, bias});
}

Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight, double eps) {
  return dispatch(std::make_unique<RowNorm>(rms_norm_def, shape, LayerNormOptions{eps}),
                  {x, weight, Tensor()});
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  for (const Tensor* running : {&running_mean, &running_var}) {
    if (options.training && running->defined())
      Journal::for_each_open([&](Journal& pass) { pass.keep(*running); });
  }
  return dispatch(std::make_unique<BatchNorm>(options), {x, weight, bias, running_mean, running_var});
}

}  // namespace mantissa
