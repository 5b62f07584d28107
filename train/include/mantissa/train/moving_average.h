#pragma once

#include "mantissa/train/optimizer.h"

namespace mantissa::train {

struct MovingAverageOptions {
  double decay = 0.999;  ///< The share of the average that each update keeps.
};

/// An exponential moving average of a model's parameters and buffers, in fp32. The first update copies them.
/// A buffer that is not floating, such as batch norm's count, is copied each time.
class MovingAverage {
 public:
  /// Gives the model the averaged values for its lifetime, and then its own again, bit for bit.
  class Guard {
   public:
    ~Guard();
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    friend class MovingAverage;
    explicit Guard(MovingAverage& average);

    std::vector<std::pair<Tensor, Tensor>> own_values_;  ///< Each of the model's tensors, and its copy.
    std::shared_ptr<bool> is_applied_;
  };

  /// `optimizer` is the one that takes the steps: a Combined, and not one of its parts. The model must
  /// outlive the average, and must already be on the optimiser's device.
  MovingAverage(nn::ModuleBase& model, const Optimizer& optimizer, const MovingAverageOptions& options = {});
  MovingAverage(const MovingAverage&) = delete;
  MovingAverage& operator=(const MovingAverage&) = delete;

  /// Call it after each step. It does nothing unless one of the optimiser's steps has counted since the last
  /// call, and a GPU decides that without the host.
  void update();

  /// For evaluating or saving the model with the averaged values. Take no step while the guard lives.
  [[nodiscard]] Guard apply() { return Guard(*this); }
  /// A copy of the averaged values, which the model's load_state_dict() takes. Before the first update they
  /// are the model's own.
  TensorMap state_dict() const;

  /// Its own tensors, to save or to load into.
  TensorMap state() const;

 private:
  /// Calls `visit` once for each of the model's tensors, tied or not.
  void for_each(const std::function<void(const std::string& name, const Tensor& current,
                                         const Tensor& average)>& visit) const;
  Tensor values_of(const Tensor& current, const Tensor& average) const;

  nn::ModuleBase& model_;
  double decay_;
  Tensor optimizer_updates_, seen_updates_, n_averaged_;
  TensorMap averages_;
  std::shared_ptr<bool> is_applied_ = std::make_shared<bool>(false);
};

}  // namespace mantissa::train
