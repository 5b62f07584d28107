#pragma once

#include "mantissa/autograd/functions/normalization.h"
#include "mantissa/nn/module.h"

// Names and defaults are PyTorch's. Without `affine`, `weight` and `bias` are undefined.

namespace mantissa::nn {

struct LayerNormLayerOptions {
  double eps = 1e-5;
  bool affine = true;
  Activation activation = Activation::none;
};

class LayerNorm : public Module<LayerNorm> {
 public:
  using Options = LayerNormLayerOptions;
  explicit LayerNorm(int64_t features, const Options& options = {}) : LayerNorm(Shape{features}, options) {}
  explicit LayerNorm(const Shape& shape, const Options& options = {});

  Tensor forward(const Tensor& x) const { return layer_norm(x, shape_, weight, bias, options_); }
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;

 private:
  Shape shape_;
  LayerNormOptions options_;
};

struct RMSNormOptions {
  double eps = default_rms_eps;
  bool affine = true;
};

class RMSNorm : public Module<RMSNorm> {
 public:
  using Options = RMSNormOptions;
  explicit RMSNorm(int64_t features, const Options& options = {}) : RMSNorm(Shape{features}, options) {}
  explicit RMSNorm(const Shape& shape, const Options& options = {});

  Tensor forward(const Tensor& x) const { return rms_norm(x, shape_, weight, eps_); }
  std::string extra_repr() const override;

  Parameter& weight;

 private:
  Shape shape_;
  double eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public Module<GroupNorm> {
 public:
  using Options = GroupNormOptions;
  GroupNorm(int64_t groups, int64_t channels, const Options& options = {});

  Tensor forward(const Tensor& x) const { return group_norm(x, groups_, weight, bias, eps_); }
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;

 private:
  int64_t groups_, channels_;
  double eps_;
};

struct BatchNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  Activation activation = Activation::none;
};

/// For [batch, channels, ...] of any rank. In training, a batch with one value for each channel uses the
/// running statistics and leaves them alone. Before there are any, it is an error.
class BatchNorm : public Module<BatchNorm> {
 public:
  using Options = BatchNormLayerOptions;
  explicit BatchNorm(int64_t channels, const Options& options = {});

  Tensor forward(const Tensor& x);
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;
  Tensor& running_mean;
  Tensor& running_var;
  Tensor& num_batches_tracked;

 private:
  Options options_;
};

using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;

}  // namespace mantissa::nn
