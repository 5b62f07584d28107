#pragma once

#include "mantissa/autograd/functions/resampling.h"
#include "mantissa/nn/layer_settings.h"
#include "mantissa/nn/module.h"

namespace mantissa::nn {

class Upsample : public Module<Upsample> {
 public:
  using Options = InterpolateOptions;
  explicit Upsample(const Options& options) : options_(options) {}
  Tensor forward(const Tensor& images) const { return interpolate(images, options_); }
  std::string extra_repr() const override {
    const Scale2d scale = options_.scale_factor.value_or(1);
    return LayerSettings(options_.size ? concat("size=", *options_.size)
                                       : concat("scale_factor=", scale.height, "x", scale.width),
                         options_.mode == Interpolation::bilinear ? ", mode=bilinear" : "")
        .add("align_corners", options_.align_corners, false);
  }

 private:
  Options options_;
};

class AdaptiveAvgPool2d : public Module<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(Size2d size) : size_(size) {}
  Tensor forward(const Tensor& images) const { return adaptive_avg_pool2d(images, size_); }
  std::string extra_repr() const override { return concat("output_size=", size_); }

 private:
  Size2d size_;
};

class AdaptiveMaxPool2d : public Module<AdaptiveMaxPool2d> {
 public:
  explicit AdaptiveMaxPool2d(Size2d size) : size_(size) {}
  Tensor forward(const Tensor& images) const { return adaptive_max_pool2d(images, size_); }
  std::string extra_repr() const override { return concat("output_size=", size_); }

 private:
  Size2d size_;
};

}  // namespace mantissa::nn
