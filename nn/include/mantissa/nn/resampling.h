#pragma once

#include "mantissa/autograd/functions/resampling.h"
#include "mantissa/nn/module.h"

namespace mantissa::nn {

class Upsample : public Module<Upsample> {
 public:
  using Options = InterpolateOptions;
  explicit Upsample(const Options& options) : options_(options) {}
  Tensor forward(const Tensor& images) const { return interpolate(images, options_); }

 private:
  Options options_;
};

class AdaptiveAvgPool2d : public Module<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(Size2d size) : size_(size) {}
  Tensor forward(const Tensor& images) const { return adaptive_avg_pool2d(images, size_); }

 private:
  Size2d size_;
};

class AdaptiveMaxPool2d : public Module<AdaptiveMaxPool2d> {
 public:
  explicit AdaptiveMaxPool2d(Size2d size) : size_(size) {}
  Tensor forward(const Tensor& images) const { return adaptive_max_pool2d(images, size_); }

 private:
  Size2d size_;
};

}  // namespace mantissa::nn
