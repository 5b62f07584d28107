#include "mantissa/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "mantissa/core/error.h"

namespace mantissa::train {
namespace {

void check_length(int64_t updates) {
  if (updates < 0 || updates > Schedule::max_updates) {
    throw InputError("a schedule covers from 0 to ", Schedule::max_updates, " updates, but got ", updates);
  }
}

/// `decay` maps the share of the updates after the warm-up that have passed to a factor.
Schedule warm_then_decay(int64_t updates, int64_t warmup, double (*decay)(double)) {
  if (warmup < 0 || warmup > updates)
    throw InputError("a warm-up of ", warmup, " updates does not fit a schedule of ", updates);
  return Schedule::from_function(updates, [=](int64_t update) {
    if (update < warmup) return static_cast<double>(update + 1) / static_cast<double>(warmup);
    return decay(
        update == updates ? 1 : static_cast<double>(update - warmup) / static_cast<double>(updates - warmup));
  });
}

/// A place that a one-cycle schedule passes through. `update` need not be whole.
struct Turn {
  double update, factor;
};

std::vector<Turn> turns_of_cycle(double updates, const OneCycleOptions& options) {
  const double most_rise = options.three_phase ? 0.5 : 1;
  if (!(options.pct_start >= 0 && options.pct_start <= most_rise))
    throw InputError("pct_start must be from 0 to ", most_rise, ", but is ", options.pct_start);
  for (const double divisor : {options.div_factor, options.final_div_factor}) {
    if (!(divisor > 0))
      throw InputError("div_factor and final_div_factor must be positive, but got ", divisor);
  }
  const double start = 1 / options.div_factor, peak_at = options.pct_start * updates - 1;
  std::vector<Turn> turns{{0, start}, {peak_at, 1}};
  if (options.three_phase) turns.push_back({2 * peak_at, start});
  turns.push_back({updates - 1, start / options.final_div_factor});
  return turns;
}

}  // namespace

Schedule::Schedule(std::vector<float> factors) : factors_(std::move(factors)) {
  if (factors_.empty()) throw InputError("a schedule needs at least one factor");
  for (const float factor : factors_) {
    if (!std::isfinite(factor) || factor < 0)
      throw InputError("a schedule's factors must be finite and not negative, but got ", factor);
  }
}

Schedule Schedule::from_function(int64_t updates, const std::function<double(int64_t)>& factor) {
  check_length(updates);
  std::vector<float> factors(updates + 1);
  for (int64_t update = 0; update <= updates; ++update) factors[update] = static_cast<float>(factor(update));
  return Schedule(std::move(factors));
}

Schedule Schedule::linear(int64_t updates, int64_t warmup) {
  return warm_then_decay(updates, warmup, [](double passed) { return 1 - passed; });
}

Schedule Schedule::cosine(int64_t updates, int64_t warmup) {
  return warm_then_decay(updates, warmup,
                         [](double passed) { return (1 + std::cos(std::numbers::pi * passed)) / 2; });
}

Schedule Schedule::constant(int64_t warmup) {
  return warm_then_decay(warmup, warmup, [](double) { return 1.0; });
}

Schedule Schedule::multi_step(const std::vector<int64_t>& milestones, double gamma) {
  return from_function(milestones.empty() ? 0 : std::ranges::max(milestones), [&](int64_t update) {
    return std::pow(
        gamma, std::ranges::count_if(milestones, [=](int64_t milestone) { return milestone <= update; }));
  });
}

Schedule Schedule::step(int64_t updates, int64_t step_size, double gamma) {
  if (step_size < 1) throw InputError("a schedule's step size must be at least 1 update, but is ", step_size);
  return from_function(updates, [=](int64_t update) {
    const int64_t drops = update / step_size;
    return std::pow(gamma, drops);
  });
}

Schedule Schedule::one_cycle(int64_t updates, const OneCycleOptions& options) {
  const std::vector<Turn> turns = turns_of_cycle(static_cast<double>(updates), options);
  return from_function(updates, [&](int64_t update) {
    const auto now = static_cast<double>(update);
    const auto to =
        std::find_if(turns.begin() + 1, turns.end(), [&](const Turn& turn) { return now <= turn.update; });
    if (to == turns.end()) return turns.back().factor;
    const Turn& from = *std::prev(to);
    const double passed = to->update > from.update ? (now - from.update) / (to->update - from.update) : 1;
    const bool is_linear = options.anneal_strategy == OneCycleOptions::Anneal::linear;
    return std::lerp(from.factor, to->factor,
                     is_linear ? passed : (1 - std::cos(std::numbers::pi * passed)) / 2);
  });
}

}  // namespace mantissa::train
