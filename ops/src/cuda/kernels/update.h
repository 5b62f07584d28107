#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/elements.h"

#include "mantissa/ops/rounding.h"
#include "mantissa/ops/step_rules.h"

// The end of a step. Whether it counts is decided here, on the device, from the gradient norm.

namespace mantissa::ops::cuda {

/// Many tensors for one launch, in which a team takes one chunk of one tensor. The table lies in the kernel's
/// arguments, which may take 4 KiB.
template <class Entry, int Capacity>
struct TensorTable {
  static constexpr int64_t chunk = 2048;

  Entry entries[Capacity];
  int64_t sizes[Capacity];
  int32_t chunk_ends[Capacity];
  int64_t count;

  bool is_full() const { return count == Capacity; }
  int64_t chunks() const { return count == 0 ? 0 : chunk_ends[count - 1]; }
  void add(const Entry& entry, int64_t size) {
    entries[count] = entry;
    sizes[count] = size;
    chunk_ends[count] = static_cast<int32_t>(chunks() + (size + chunk - 1) / chunk);
    ++count;
  }

  struct Share {
    int tensor;
    int64_t begin, end;
  };
  MANTISSA_PORTABLE Share share_of(int64_t team) const {
    int tensor = 0;
    while (team >= chunk_ends[tensor]) ++tensor;
    const int64_t begin = (team - (tensor == 0 ? 0 : chunk_ends[tensor - 1])) * chunk;
    return {tensor, begin, begin + chunk < sizes[tensor] ? begin + chunk : sizes[tensor]};
  }
};

/// In double, so that it overflows for no finite input.
struct SumSquares {
  static constexpr bool takes_only_blocks = true;

  TensorTable<const float*, 160> gradients;
  double* totals;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const auto share = gradients.share_of(i);
    const float* values = gradients.entries[share.tensor];
    const auto square = [&](int64_t at) { return double{values[at]} * values[at]; };
    const double total = team.reduce(share.begin, share.end, 0.0, square, Plus());
    team.once([&] { totals[i] = total; });
  }
};

struct FinishNorm {
  const double* totals;
  int64_t count;
  const float* loss_scale;
  Elements loss;
  float* result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t /*only*/) const {
    const double total = team.reduce(
        0, count, 0.0, [&](int64_t at) { return totals[at]; }, Plus());
    team.once([&] { *result = true_norm(total, *loss_scale, loss.data != nullptr ? loss.get(0) : 0); });
  }
};

/// The arrays of one parameter, all packed in the same order.
struct UpdateEntry {
  void* weights;
  const float* gradients;
  float* first_moments;
  float* second_moments;
  int64_t* update_count;
  void* working_copy;
  int64_t first_dither_block;
  Word<DType> weight_dtype, copy_dtype;
};

/// What changes from step to step.
struct UpdateSettings {
  FusedRule rule;
  RandomSequence dither;
  FormatGrid f16_grid, bf16_grid;
};

struct UpdateWork {
  TensorTable<UpdateEntry, 44> targets;
  const UpdateSettings* settings;
  Word<bool> dithers;
  const float* gradient_norm;
  const float* loss_scale;
  const float* rate_factor;
  Word<float> max_norm;
  AdamWStep* adamw_steps;  ///< One for each target.

  MANTISSA_PORTABLE bool counts() const { return math::is_finite(*gradient_norm); }
  MANTISSA_PORTABLE float factor() const { return gradient_factor(*loss_scale, *gradient_norm, max_norm); }
};

/// Counts each target's update and works out its bias corrections, once and before any chunk reads them.
struct PrepareAdamW {
  UpdateWork work;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t /*only*/) const {
    if (!work.counts()) return;
    team.for_each(0, work.targets.count, [&](int64_t i) {
      const int64_t update = ++*work.targets.entries[i].update_count;
      work.adamw_steps[i] = work.settings->rule.adamw_step(*work.rate_factor, work.factor(), update);
    });
  }
};

/// Unscales, clips, updates and re-casts.
struct Update {
  static constexpr bool takes_only_blocks = true;

  UpdateWork work;

  MANTISSA_PORTABLE float dithered(const UpdateEntry& entry, float weight, int64_t at) const {
    const FormatGrid& grid =
        entry.weight_dtype == DType::f16 ? work.settings->f16_grid : work.settings->bf16_grid;
    const uint32_t bits =
        rounding_bits(work.settings->dither, entry.first_dither_block * roundings_per_block + at);
    return grid.round<Rounding::stochastic>(weight, 1, bits).value;
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    if (!work.counts()) return;
    const auto share = work.targets.share_of(i);
    const UpdateEntry entry = work.targets.entries[share.tensor];
    // Without a call, the load of a master weight is in flight together with those of its state.
    float* const masters = entry.weight_dtype == DType::f32 ? static_cast<float*>(entry.weights) : nullptr;
    const auto apply = [&](auto rule) {
      team.for_each(share.begin, share.end, [&](int64_t at) {
        float weight = masters != nullptr ? masters[at] : load<float>(entry.weights, entry.weight_dtype, at);
        rule(weight, at);
        if (masters != nullptr) {
          masters[at] = weight;
        } else {
          if (work.dithers && is_16_bit(entry.weight_dtype)) weight = dithered(entry, weight, at);
          store(entry.weights, entry.weight_dtype, at, weight);
        }
        if (entry.working_copy != nullptr) store(entry.working_copy, entry.copy_dtype, at, weight);
      });
    };
    if (work.adamw_steps != nullptr) {
      const AdamWStep step = work.adamw_steps[share.tensor];
      return apply([&](float& weight, int64_t at) {
        step(weight, entry.gradients[at], entry.first_moments[at], entry.second_moments[at]);
      });
    }
    const SgdStep step = work.settings->rule.sgd_step(*work.rate_factor, work.factor());
    apply([&](float& weight, int64_t at) {
      float velocity = entry.first_moments != nullptr ? entry.first_moments[at] : 0;
      step(weight, entry.gradients[at], velocity);
      if (entry.first_moments != nullptr) entry.first_moments[at] = velocity;
    });
  }
};

/// The table's sizes are bytes. It seldom has anything to do, so it need not be fast at it.
struct RevertUnless {
  static constexpr bool takes_only_blocks = true;

  struct Entry {
    uint8_t* current;
    const uint8_t* earlier;
  };

  TensorTable<Entry, 128> reversals;
  const bool* counted;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    if (*counted) return;
    const auto share = reversals.share_of(i);
    const Entry entry = reversals.entries[share.tensor];
    team.for_each(share.begin, share.end, [&](int64_t at) { entry.current[at] = entry.earlier[at]; });
  }
};

struct AdvanceSchedule {
  const float* factors;
  int64_t count;
  int64_t* position;
  const float* gradient_norm;
  float* result;

  MANTISSA_PORTABLE void operator()(int64_t /*only*/) const {
    *result = next_rate_factor(factors, count, *position, math::is_finite(*gradient_norm));
  }
};

struct UpdateLossScale {
  const ScalerRule* rule;
  const float* gradient_norm;
  float* scale;
  int64_t* counters;
  int64_t* futile_skips;

  MANTISSA_PORTABLE void operator()(int64_t /*only*/) const {
    (*rule)(math::is_finite(*gradient_norm), *scale, counters);
    if (counters[ScalerCounter::futile_streak] > 0) ++*futile_skips;
  }
};

MANTISSA_LAUNCHES(ForEach<AdvanceSchedule>)
MANTISSA_LAUNCHES(ForEach<UpdateLossScale>)
MANTISSA_LAUNCHES(Teams<SumSquares>)
MANTISSA_LAUNCHES(Teams<FinishNorm>)
MANTISSA_LAUNCHES(Teams<PrepareAdamW>)
MANTISSA_LAUNCHES(Teams<Update>)
MANTISSA_LAUNCHES(Teams<RevertUnless>)

}  // namespace mantissa::ops::cuda
