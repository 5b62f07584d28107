#pragma once

#include "mantissa/nn/norms.h"

namespace mantissa::nn {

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

  Parameter& weight;
  Parameter& bias;

 private:
  int64_t groups_;
  double eps_;
};

}  // namespace mantissa::nn
