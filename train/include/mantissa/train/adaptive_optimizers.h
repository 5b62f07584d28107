#pragma once

#include "mantissa/train/optimizer.h"

// Optimisers that size each element's update from its own gradients. AdamW is in optimizer.h.

namespace mantissa::train {

struct AdamOptions {
  double lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient, after clipping. AdamW's is decoupled.
  bool amsgrad = false;     ///< Divides by the largest mean square so far.
  Schedule schedule;
};

class Adam final : public Optimizer {
 public:
  explicit Adam(const std::vector<ParameterGroup>& groups, const AdamOptions& options = {});
  explicit Adam(const std::vector<Parameter>& parameters, const AdamOptions& options = {})
      : Adam(std::vector<ParameterGroup>(1, {parameters}), options) {}
};

struct RmsPropOptions {
  double lr = 0.01;
  double alpha = 0.99;  ///< The share of the mean square that each step keeps.
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient, after clipping.
  double momentum = 0;
  bool centered = false;  ///< Divides by the gradient's deviation instead of its root mean square.
  Schedule schedule;
};

class RmsProp final : public Optimizer {
 public:
  explicit RmsProp(const std::vector<ParameterGroup>& groups, const RmsPropOptions& options = {});
  explicit RmsProp(const std::vector<Parameter>& parameters, const RmsPropOptions& options = {})
      : RmsProp(std::vector<ParameterGroup>(1, {parameters}), options) {}
};

struct LionOptions {
  double lr = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double weight_decay = 0;  ///< Decoupled.
  Schedule schedule;
};

/// Moves each element by the learning rate, against the sign of its momentum (Chen et al., 2023).
class Lion final : public Optimizer {
 public:
  explicit Lion(const std::vector<ParameterGroup>& groups, const LionOptions& options = {});
  explicit Lion(const std::vector<Parameter>& parameters, const LionOptions& options = {})
      : Lion(std::vector<ParameterGroup>(1, {parameters}), options) {}
};

struct AdafactorOptions {
  double lr = 0.01;           ///< Relative to the weight's size. Update t uses at most 1 / sqrt(t).
  double beta2_decay = -0.8;  ///< Update t has a share of t to this power in the mean squares.
  double eps1 = 0x1p-23;      ///< The least root mean square of a gradient. By default fp32's epsilon.
  double eps2 = 1e-3;         ///< The least root mean square of a weight.
  double d = 1;               ///< Limits the root mean square of a normalised gradient.
  double weight_decay = 0;    ///< Decoupled.
  Schedule schedule;
};

/// PyTorch's Adafactor (Shazeer and Stern, 2018). Of a weight's last two axes it keeps only one mean square
/// for each row and each column. It has no momentum, and refuses a group that sets one.
class Adafactor final : public Optimizer {
 public:
  explicit Adafactor(const std::vector<ParameterGroup>& groups, const AdafactorOptions& options = {});
  explicit Adafactor(const std::vector<Parameter>& parameters, const AdafactorOptions& options = {})
      : Adafactor(std::vector<ParameterGroup>(1, {parameters}), options) {}
};

}  // namespace mantissa::train
