#pragma once

#include "mantissa/autograd/functions/images.h"
#include "mantissa/autograd/functions/products.h"
#include "mantissa/nn/module.h"

// Parameter names, shapes and initial distributions are PyTorch's. Without a bias, `bias` is undefined.

namespace mantissa::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;
};

class Linear : public Module<Linear> {
 public:
  using Options = LinearOptions;
  Linear(int64_t in_features, int64_t out_features, const Options& options = {});

  Tensor forward(const Tensor& x) const { return linear(x, weight, bias, activation_); }

  Parameter& weight;
  Parameter& bias;

 private:
  Activation activation_;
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

  Parameter& weight;
  Parameter& bias;

 private:
  Conv2dOptions options_;
};

}  // namespace mantissa::nn
