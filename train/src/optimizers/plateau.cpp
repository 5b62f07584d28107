#include "mantissa/train/plateau.h"

#include <algorithm>
#include <cmath>

#include "optimizers/setting_checks.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa::train {

ReduceLrOnPlateau::ReduceLrOnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : optimizer_(optimizer),
      options_(options),
      best_(ops::number(options.mode == PlateauOptions::Mode::min ? HUGE_VAL : -HUGE_VAL)),
      num_bad_epochs_(ops::integer_scalar(0, Device::cpu)),
      cooldown_counter_(ops::integer_scalar(0, Device::cpu)) {
  check_below_one("the factor", options.factor);
  check_not_negative("patience", static_cast<double>(options.patience));
  check_not_negative("threshold", options.threshold);
  check_not_negative("cooldown", static_cast<double>(options.cooldown));
  check_not_negative("least learning rate", options.min_lr);
  check_not_negative("least reduction, eps,", options.eps);
}

bool ReduceLrOnPlateau::improves(float metric) const {
  const double best = best_.item(), sign = options_.mode == PlateauOptions::Mode::min ? -1 : 1;
  // PyTorch multiplies the best by 1 - threshold, which lets a negative metric "improve" by getting worse.
  const bool is_relative =
      options_.threshold_mode == PlateauOptions::ThresholdMode::rel && std::isfinite(best);
  return sign * (metric - best) > options_.threshold * (is_relative ? std::abs(best) : 1);
}

bool ReduceLrOnPlateau::reduce() {
  bool has_reduced = false;
  const std::vector<double> rates = optimizer_.base_rates();
  for (size_t group = 0; group < rates.size(); ++group) {
    const double lower = std::max(rates[group] * options_.factor, options_.min_lr);
    if (rates[group] - lower <= options_.eps) continue;
    optimizer_.set_lr(lower, group);
    has_reduced = true;
  }
  return has_reduced;
}

bool ReduceLrOnPlateau::step(double metric) {
  int64_t& bad_epochs = *num_bad_epochs_.mutable_data<int64_t>();
  int64_t& cooldown = *cooldown_counter_.mutable_data<int64_t>();
  ++bad_epochs;
  // Rounded as the best one was, so that an equal metric is never better.
  if (const auto current = static_cast<float>(metric); improves(current)) {
    *best_.mutable_data<float>() = current;
    bad_epochs = 0;
  }
  if (cooldown > 0) {
    --cooldown;
    bad_epochs = 0;
  }
  if (bad_epochs <= options_.patience) return false;
  cooldown = options_.cooldown;
  bad_epochs = 0;
  return reduce();
}

TensorMap ReduceLrOnPlateau::state() const {
  return {{"best", best_}, {"num_bad_epochs", num_bad_epochs_}, {"cooldown_counter", cooldown_counter_}};
}

}  // namespace mantissa::train
