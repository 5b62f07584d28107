#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace mantissa::train {

struct OneCycleOptions {
  enum class Anneal : uint8_t { cos, linear };

  double pct_start = 0.3;  ///< The share of the updates over which it rises.
  Anneal anneal_strategy = Anneal::cos;
  double div_factor = 25;         ///< It starts at 1 over this.
  double final_div_factor = 1e4;  ///< It ends at its start over this.
  bool three_phase = false;       ///< Falls to its start as fast as it rose, and only then to its end.
};

/// A factor on the learning rate for each update, counted from 0. A skipped step is no update, so it does not
/// move the schedule. Past its end the last factor holds.
///
/// It is a table, not a function, so that a device can read it without asking the host.
class Schedule {
 public:
  static constexpr int64_t max_updates = int64_t{1} << 27;

  /// Constant.
  Schedule() = default;
  explicit Schedule(std::vector<float> factors);
  /// Tabulates `factor` from 0 to `updates`, both included.
  static Schedule from_function(int64_t updates, const std::function<double(int64_t update)>& factor);

  // These rise in equal steps to 1 at the last of the `warmup` updates, and reach 0 after `updates` in all.
  static Schedule linear(int64_t updates, int64_t warmup = 0);
  static Schedule cosine(int64_t updates, int64_t warmup = 0);
  /// Rises as above, and then stays at 1.
  static Schedule constant(int64_t warmup = 0);
  /// Multiplies by `gamma` at each milestone.
  static Schedule multi_step(const std::vector<int64_t>& milestones, double gamma = 0.1);
  /// Multiplies by `gamma` after every `step_size` of the `updates`.
  static Schedule step(int64_t updates, int64_t step_size, double gamma = 0.1);
  /// PyTorch's OneCycleLR with cycle_momentum=False: the momentum stays as it is. The optimiser's learning
  /// rate is the highest, max_lr.
  static Schedule one_cycle(int64_t updates, const OneCycleOptions& options = {});

  const std::vector<float>& factors() const { return factors_; }

 private:
  std::vector<float> factors_ = {1};
};

}  // namespace mantissa::train
