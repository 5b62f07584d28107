#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace mantissa::train {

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

  const std::vector<float>& factors() const { return factors_; }

 private:
  std::vector<float> factors_ = {1};
};

}  // namespace mantissa::train
