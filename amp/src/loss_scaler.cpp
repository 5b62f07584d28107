#include "mantissa/amp/loss_scaler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "mantissa/core/error.h"
#include "mantissa/core/ranks.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/update.h"

namespace mantissa::amp {
namespace {

using ops::Formula;
using ops::ScalerCounter;

const LossScaling& checked(const LossScaling& s) {
  for (const double scale : {s.initial_scale, s.min_scale, s.max_scale}) {
    if (!(scale >= 0x1p-64 && scale <= 0x1p64))
      throw InputError("a loss scale must be from 2^-64 to 2^64, but got ", scale);
  }
  if (s.initial_scale < s.min_scale || s.initial_scale > s.max_scale) {
    throw InputError("the initial loss scale ", s.initial_scale, " is outside its bounds, ", s.min_scale,
                     " and ", s.max_scale);
  }
  if (!(s.growth_factor >= 1 && s.backoff_factor > 0 && s.backoff_factor < 1)) {
    throw InputError(
        "loss scaling needs a growth factor of at least 1 and a back-off factor between 0 and 1, but got ",
        s.growth_factor, " and ", s.backoff_factor);
  }
  if (s.growth_interval < 1 || s.max_futile_skips < 1) {
    throw InputError("loss scaling needs a growth interval and a limit on futile skips of at least 1");
  }
  return s;
}

}  // namespace

LossScaler::LossScaler(const LossScaling& scaling, Device device)
    : scaling_(checked(scaling)),
      scale_(ops::real_scalar(scaling.initial_scale, device)),
      counters_(zeros({ScalerCounter::count}, {DType::i64, device})) {}

void LossScaler::backward(Tape& tape, const Tensor& loss, double weight) {
  require_scalar_loss(loss);
  if (loss.device() != scale_.device())
    throw Error("backward: the loss is on the device ", loss.device(), ", but the LossScaler was made for ",
                scale_.device());
  // If no gradient carries the pending scale any more, the user has dropped them all and begun again.
  if (!pending_.scale.defined() || pending_.scale.is_sole_owner()) pending_ = {.scale = ops::clone(scale_)};
  const auto weighted = [&](const Tensor& value) {
    return weight == 1 ? value : ops::map(Formula::mul, DType::f32, value, ops::number(weight));
  };
  tape.backward_scaled(loss, ops::reshape(weighted(pending_.scale), loss.shape()), pending_.scale);
  const Tensor share = weighted(ops::cast(ops::reshape(loss, {}), DType::f32));
  pending_.loss = pending_.loss.defined() ? ops::map(Formula::add, DType::f32, pending_.loss, share) : share;
}

int64_t LossScaler::counter(int index) const { return counters_.as_strided({}, {}, index).item<int64_t>(); }

int64_t LossScaler::skipped_steps() const { return counter(ScalerCounter::skipped); }

int64_t LossScaler::retried_steps() const { return counter(ScalerCounter::retried); }

int64_t LossScaler::futile_skips() const { return counter(ScalerCounter::futile_streak); }

void LossScaler::count_as_retry() {
  std::vector<int64_t> change(ScalerCounter::count);
  change[ScalerCounter::skipped] = -1;
  change[ScalerCounter::retried] = 1;
  ops::map_into(Formula::add, counters_, counters_, Tensor::from(change).detach_to(counters_.device()));
}

void LossScaler::update(const Tensor& gradient_norm) {
  const ops::ScalerRule rule{.min_scale = static_cast<float>(scaling_.min_scale),
                             .max_scale = static_cast<float>(scaling_.max_scale),
                             .growth_factor = static_cast<float>(scaling_.growth_factor),
                             .backoff_factor = static_cast<float>(scaling_.backoff_factor),
                             .growth_interval = scaling_.growth_interval};
  ops::update_loss_scale(rule, gradient_norm, scale_, counters_);
  last_loss_ = std::exchange(pending_, {}).loss;
  is_last_step_judged_ = false;
}

void LossScaler::check_progress_so_far() {
  const int64_t futile_skips = ops::futile_skips_so_far(scale_.device());
  // Each rank's GPU is behind by its own amount, but all must stop at the same step.
  constexpr int64_t steps_between_waits = 32;
  const bool is_due = scale_.device() == Device::cuda && ranks().count > 1
                          ? ++checks_ % steps_between_waits == 0
                          : std::exchange(futile_skips_seen_, futile_skips) != futile_skips;
  if (is_due) check_progress();
}

bool LossScaler::last_loss_was_finite() const {
  return !last_loss_.defined() || std::isfinite(last_loss_.item());
}

std::string LossScaler::describe_skips() const {
  const bool is_dynamic = scaling_.min_scale < scaling_.max_scale;
  return concat("training diverged: ", futile_skips(), " steps in a row were skipped",
                is_dynamic ? concat(" with the loss scale at its floor of ", scale()) : "",
                last_loss_was_finite()
                    ? "; the gradients are not finite"
                    : concat("; the loss itself is ", std::isnan(last_loss_.item()) ? "NaN" : "infinite",
                             ", and scaling cannot cure a forward NaN or overflow"));
}

int64_t LossScaler::incurable_skips() {
  if (!std::exchange(is_last_step_judged_, true)) {
    const bool is_incurable = !last_loss_was_finite() || futile_skips() > 0;
    incurable_skips_ = is_incurable ? std::max(incurable_skips_ + 1, futile_skips()) : 0;
  }
  return incurable_skips_;
}

void LossScaler::check_ending(int64_t updates) {
  constexpr int64_t fatal_last_streak = 5;
  if (incurable_skips() >= (updates > 0 ? fatal_last_streak : 1))
    throw DivergenceError("training diverged: the run ended with steps that no loss scale could save");
}

void LossScaler::check_progress() const {
  if (!has_diverged()) return;
  throw DivergenceError(describe_skips(), ": ",
                        last_loss_was_finite() && scaling_.min_scale == scaling_.max_scale && scale() > 1
                            ? concat("lower the fixed loss scale of ", scale(), " or make it dynamic")
                            : "lower the learning rate, check the data, or widen the precision");
}

}  // namespace mantissa::amp
