#include <algorithm>
#include <cmath>
#include <numbers>

#include "mantissa/models/llama.h"

// Each kind of scaling slows some of the pairs by `factor`, and blends into those that it leaves alone. The
// slow pairs are those that made few turns within the original context, and so never saw a large angle.

namespace mantissa::models {
namespace {

double ramp(double x, double zero, double one) { return std::clamp((x - zero) / (one - zero), 0.0, 1.0); }

/// From 0 for a pair that keeps its frequency, to 1 for one that is fully slowed.
double slowed_share(const LlamaConfig& config, int64_t pair, double frequency) {
  const RopeScaling& scaling = config.rope_scaling;
  const double turns_per_frequency =
      static_cast<double>(scaling.original_max_position_embeddings.value_or(config.max_position_embeddings)) /
      (2 * std::numbers::pi);
  if (scaling.rope_type == "llama3")
    return ramp(turns_per_frequency * frequency, scaling.high_freq_factor, scaling.low_freq_factor);
  if (scaling.rope_type != "yarn") return scaling.rope_type == "linear" ? 1 : 0;
  // YaRN (Peng and others, 2023) blends by the pair's number.
  const auto depth = static_cast<double>(config.depth());
  const auto pair_with = [&](double turns) {
    return depth / 2 * std::log(turns_per_frequency / turns) / std::log(config.rope_theta);
  };
  const double first = std::max(std::floor(pair_with(scaling.beta_fast)), 0.0);
  const double last = std::min(std::ceil(pair_with(scaling.beta_slow)), depth - 1);
  return ramp(static_cast<double>(pair), first, last == first ? last + 0.5 : last);
}

}  // namespace

nn::RotaryPositions LlamaConfig::rotary_positions() const {
  std::vector<float> frequencies(depth() / 2);
  for (int64_t pair = 0; pair < std::ssize(frequencies); ++pair) {
    // In f32, as the published models were trained with. A late position multiplies the rounding error.
    const float frequency = 1 / std::pow(static_cast<float>(rope_theta),
                                         static_cast<float>(2 * pair) / static_cast<float>(depth()));
    const double share = slowed_share(*this, pair, frequency);
    frequencies[pair] = static_cast<float>(frequency * (1 - share + share / rope_scaling.factor));
  }
  const double gain = rope_scaling.attention_factor.value_or(1 + 0.1 * std::log(rope_scaling.factor));
  return nn::RotaryPositions(frequencies, rope_scaling.rope_type == "yarn" ? gain : 1);
}

/// Models with linear or YaRN scaling often state the context that they had before it.
int64_t Llama::max_positions() const {
  const RopeScaling& scaling = config_.rope_scaling;
  const int64_t stated = config_.max_position_embeddings;
  if (scaling.rope_type != "linear" && scaling.rope_type != "yarn") return stated;
  const auto original = static_cast<double>(scaling.original_max_position_embeddings.value_or(stated));
  return std::max(stated, static_cast<int64_t>(original * scaling.factor));
}

}  // namespace mantissa::models
