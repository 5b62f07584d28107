#pragma once

#include "mantissa/autograd/functions/images.h"
#include "mantissa/nn/module.h"

// Parameter names, shapes and initial distributions are PyTorch's. Without a bias, `bias` is undefined.

namespace mantissa::nn {

struct Conv1dLayerOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  Activation activation = Activation::none;
};

class Conv1d : public Module<Conv1d> {
 public:
  using Options = Conv1dLayerOptions;
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel, const Options& options = {});

  Tensor forward(const Tensor& x) const { return conv1d(x, weight, bias, options_); }
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;

 private:
  Conv1dOptions options_;
};

struct ConvTranspose2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
};

class ConvTranspose2d : public Module<ConvTranspose2d> {
 public:
  using Options = ConvTranspose2dLayerOptions;
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel, const Options& options = {});

  Tensor forward(const Tensor& images) const { return conv_transpose2d(images, weight, bias, options_); }
  std::string extra_repr() const override;

  Parameter& weight;
  Parameter& bias;

 private:
  ConvTranspose2dOptions options_;
};

}  // namespace mantissa::nn
