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

}  // namespace mantissa::train
