#pragma once

#include "class_shares.h"
#include "cuda/kernels/elements.h"
#include "normaliser.h"

#include "mantissa/core/gpu.h"
#include "mantissa/ops/formulas.h"

namespace mantissa::ops::cuda {

template <class Team>
MANTISSA_PORTABLE Normaliser normalise(const Team& team, const Elements& scores, int64_t begin, int64_t end) {
  const float max = team.reduce(
      begin, end, -math::infinity, [&](int64_t i) { return scores.get(i); },
      [](float a, float b) { return formula::maximum(a, b); });
  return {max, team.reduce(
                   begin, end, 0.0F, [&](int64_t i) { return math::exp(scores.get(i) - max); }, Plus())};
}

struct Softmax {
  Elements input, result;
  int64_t length;
  Word<bool> gives_logs;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const int64_t begin = row * length;
    const Normaliser normaliser = normalise(team, input, begin, begin + length);
    team.for_each(begin, begin + length, [&](int64_t i) {
      const float score = input.get(i);
      result.set(i, gives_logs ? normaliser.log_probability(score) : normaliser.probability(score));
    });
  }
};

/// y (g - sum(g y)) for probabilities y, and g - e^y sum(g) for their logarithms.
struct SoftmaxBackward {
  Elements grad, output, result;
  int64_t length;
  Word<bool> of_logs;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const int64_t begin = row * length;
    const auto term = [&](int64_t i) { return grad.get(i) * (of_logs ? 1.0F : output.get(i)); };
    const float total = team.reduce(begin, begin + length, 0.0F, term, Plus());
    team.for_each(begin, begin + length, [&](int64_t i) {
      const float g = grad.get(i);
      const float y = output.get(i);
      result.set(i, of_logs ? g - math::exp(y) * total : y * (g - total));
    });
  }
};

/// What both passes of a classification loss read.
struct ScoreRows {
  Elements scores, targets, class_weights;
  int64_t classes, ignore_index;
  Word<float> smoothing;
  Word<bool> scores_are_logits;

  MANTISSA_PORTABLE float weight(int64_t label) const {
    return class_weights.data != nullptr ? class_weights.get(label) : 1;
  }
  MANTISSA_PORTABLE ClassShares shares(int64_t target) const {
    return {smoothing, static_cast<float>(classes), weight(target)};
  }
  MANTISSA_PORTABLE bool is_faulty(int64_t target) const {
    return target != ignore_index && (target < 0 || target >= classes);
  }
};

struct ClassificationLoss {
  ScoreRows rows;
  float* losses;
  float* row_weights;
  mantissa::detail::IndexFault* fault;
  void (*raise)(const mantissa::detail::IndexFault&);

  /// Only the first faulty row reports, so that no two write at once.
  MANTISSA_PORTABLE void report(int64_t row, int64_t target) const {
    for (int64_t earlier = row - 1; earlier >= 0; --earlier) {
      if (rows.is_faulty(rows.targets.get<int64_t>(earlier))) return;
    }
    if (fault->raise == nullptr) *fault = {raise, target, row, rows.classes};
  }

  template <class Team>
  MANTISSA_PORTABLE float loss_of(const Team& team, int64_t row, int64_t target) const {
    const int64_t begin = row * rows.classes;
    const Normaliser normaliser =
        rows.scores_are_logits ? normalise(team, rows.scores, begin, begin + rows.classes) : Normaliser{0, 1};
    const auto log_probability = [&](int64_t label) {
      return normaliser.log_probability(rows.scores.get(begin + label));
    };
    const auto term = [&](int64_t label) { return rows.weight(label) * log_probability(label); };
    return rows.shares(target).loss(log_probability(target),
                                    [&] { return team.reduce(0, rows.classes, 0.0F, term, Plus()); });
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const auto target = rows.targets.get<int64_t>(row);
    float loss = 0;
    float weight = 0;
    if (rows.is_faulty(target)) {
      // NaN makes the step skip itself, so nothing is harmed before the host hears.
      loss = weight = math::not_a_number;
      team.once([&] { report(row, target); });
    } else if (target != rows.ignore_index) {
      loss = loss_of(team, row, target);
      weight = rows.weight(target);
    }
    team.once([&] {
      losses[row] = loss;
      row_weights[row] = weight;
    });
  }
};

struct ClassificationLossBackward {
  ScoreRows rows;
  Elements grad, result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const int64_t begin = row * rows.classes;
    const int64_t end = begin + rows.classes;
    const auto target = rows.targets.get<int64_t>(row);
    if (target == rows.ignore_index || rows.is_faulty(target)) {
      const float value = target == rows.ignore_index ? 0.0F : math::not_a_number;
      return team.for_each(begin, end, [&](int64_t i) { result.set(i, value); });
    }
    const ClassShares shares = rows.shares(target);
    const auto weight = [&](int64_t label) { return rows.weight(label); };
    const float total_share =
        shares.total([&] { return team.reduce(0, rows.classes, 0.0F, weight, Plus()); });
    const Normaliser normaliser =
        rows.scores_are_logits ? normalise(team, rows.scores, begin, end) : Normaliser{0, 1};
    const ClassShares::Gradient parts = shares.gradient(grad.get(row), total_share, normaliser.total);
    team.for_each(begin, end, [&](int64_t i) {
      const float pull =
          rows.scores_are_logits ? math::exp(rows.scores.get(i) - normaliser.max) * parts.per_exponential : 0;
      result.set(i,
                 pull - weight(i - begin) * parts.per_weight - (i - begin == target ? parts.at_target : 0));
    });
  }
};

MANTISSA_LAUNCHES(Teams<Softmax>)
MANTISSA_LAUNCHES(Teams<SoftmaxBackward>)
MANTISSA_LAUNCHES(Teams<ClassificationLoss>)
MANTISSA_LAUNCHES(Teams<ClassificationLossBackward>)

}  // namespace mantissa::ops::cuda
