#pragma once

#include "mantissa/autograd/functions.h"
#include "mantissa/nn/layer_settings.h"
#include "mantissa/nn/module.h"

// Parameter names, shapes and initial distributions are PyTorch's. Without a bias, `bias` is undefined.

namespace mantissa::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;
  bool transposed = false;  ///< Stores the weight as [in, out], as Hugging Face's Conv1D does.
};

class Linear : public Module<Linear> {
 public:
  using Options = LinearOptions;
  Linear(int64_t in_features, int64_t out_features, const Options& options = {});
  /// Without a bias, and with a weight [out, in] that another layer has too.
  explicit Linear(const Parameter& tied);

  Tensor forward(const Tensor& x) const;
  /// The loss of a call's result as logits, by linear_cross_entropy().
  Tensor cross_entropy(const Tensor& x, const Tensor& targets, LinearCrossEntropyOptions options = {}) const;
  std::string extra_repr() const override;

  int64_t in_features() const { return weight.size(is_transposed_ ? 0 : 1); }
  int64_t out_features() const { return weight.size(is_transposed_ ? 1 : 0); }
  bool is_transposed() const { return is_transposed_; }
  /// For add_lora(): from now on it adds `scale` times lora_B(lora_A(x)), which starts as zero.
  void add_adapter(int64_t rank, double scale);

  Parameter& weight;
  Parameter& bias;

 private:
  Activation activation_ = Activation::none;
  bool is_transposed_ = false;
  Linear *lora_down_ = nullptr, *lora_up_ = nullptr;
  double lora_scale_ = 0;
};

struct Conv2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  Activation activation = Activation::none;
};

class Conv2d : public Module<Conv2d> {
 public:
  using Options = Conv2dLayerOptions;
  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel, const Options& options = {});

  Tensor forward(const Tensor& images) const { return conv2d(images, weight, bias, options_); }
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;

 protected:
  /// For a layer with an initialisation of its own. `filters` is [out, in / groups, height, width].
  Conv2d(const Tensor& filters, const Options& options);

 private:
  Conv2dOptions options_;
};

class Embedding : public Module<Embedding> {
 public:
  using Options = EmbeddingOptions;
  /// Standard normal, with zeros in the padding's row.
  Embedding(int64_t rows, int64_t width, const Options& options = {});
  /// Looks up in a table that another layer has too.
  explicit Embedding(const Parameter& tied, const Options& options = {})
      : weight(add_parameter("weight", tied)), options_(options) {}

  Tensor forward(const Tensor& indices) const { return embedding(indices, weight, options_); }
  std::string extra_repr() const override;

  Parameter& weight;

 private:
  Options options_;
};

class Dropout : public Module<Dropout> {
 public:
  explicit Dropout(double probability = 0.5) : probability_(probability) {}
  Tensor forward(const Tensor& x) const { return dropout(x, probability_, is_training()); }
  std::string extra_repr() const override;

 private:
  double probability_;
};

// These hold nothing, and are layers so that a Sequential can list them.

template <Tensor (&Function)(const Tensor&)>
struct ElementWise : Module<ElementWise<Function>> {
  Tensor forward(const Tensor& x) const { return Function(x); }
};

// Classes and not aliases, so that they print under these names.
struct ReLU : ElementWise<relu> {};
struct GELU : ElementWise<gelu> {};
struct Tanh : ElementWise<tanh> {};
struct Sigmoid : ElementWise<sigmoid> {};

template <Tensor (&Function)(const Tensor&, Size2d, const Pool2dOptions&)>
class Pool2d : public Module<Pool2d<Function>> {
 public:
  using Options = Pool2dOptions;
  explicit Pool2d(Size2d kernel, const Options& options = {}) : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& images) const { return Function(images, kernel_, options_); }
  std::string extra_repr() const override {
    return LayerSettings("kernel_size=", kernel_)
        .add("stride", options_.stride.value_or(kernel_), kernel_)
        .add("padding", options_.padding, 0);
  }

 private:
  Size2d kernel_;
  Options options_;
};

struct MaxPool2d : Pool2d<max_pool2d> {
  using Pool2d::Pool2d;
};
struct AvgPool2d : Pool2d<avg_pool2d> {
  using Pool2d::Pool2d;
};

/// Merges all axes but the first.
struct Flatten : Module<Flatten> {
  static Tensor forward(const Tensor& x) { return flatten(x, 1); }
};

}  // namespace mantissa::nn
