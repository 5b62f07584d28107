#pragma once

#include "mantissa/nn/layers.h"

namespace mantissa::nn {

struct SiLU : ElementWise<silu> {};
struct GELUTanh : ElementWise<gelu_tanh> {};

class LeakyReLU : public Module<LeakyReLU> {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor forward(const Tensor& x) const { return leaky_relu(x, negative_slope_); }
  std::string extra_repr() const override { return concat("negative_slope=", negative_slope_); }

 private:
  double negative_slope_;
};

class ELU : public Module<ELU> {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  Tensor forward(const Tensor& x) const { return elu(x, alpha_); }
  std::string extra_repr() const override { return concat("alpha=", alpha_); }

 private:
  double alpha_;
};

class Softplus : public Module<Softplus> {
 public:
  explicit Softplus(double beta = 1, double threshold = 20) : beta_(beta), threshold_(threshold) {}
  Tensor forward(const Tensor& x) const { return softplus(x, beta_, threshold_); }
  std::string extra_repr() const override { return concat("beta=", beta_, ", threshold=", threshold_); }

 private:
  double beta_, threshold_;
};

class GLU : public Module<GLU> {
 public:
  explicit GLU(int64_t axis = -1) : axis_(axis) {}
  Tensor forward(const Tensor& x) const { return glu(x, axis_); }
  std::string extra_repr() const override { return concat("axis=", axis_); }

 private:
  int64_t axis_;
};

}  // namespace mantissa::nn
