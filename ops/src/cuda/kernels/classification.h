#pragma once

#include "class_shares.h"
#include "cuda/kernels/bad_index.h"
#include "cuda/kernels/softmax.h"

namespace mantissa::ops::cuda {

/// What both passes of a classification loss read.
template <class View>
struct ScoreRows {
  using Index = typename View::Index;

  View scores;
  const int64_t* targets;
  const float* class_weights;  ///< Null for none, as it is beside every fast view.
  Word<Index> classes;
  int64_t ignore_index;
  Word<float> smoothing;
  Word<bool> scores_are_logits;
  Normaliser*
      normalisers;  ///< From the forward pass, which spares the backward pass one reading of the scores.

  MANTISSA_PORTABLE bool has_weights() const { return View::width == 1 && class_weights != nullptr; }
  MANTISSA_PORTABLE float weight(Index label) const { return has_weights() ? class_weights[label] : 1; }
  template <class Team>
  MANTISSA_PORTABLE float total_weight(const Team& team) const {
    if (!has_weights()) return static_cast<float>(classes);
    return team.reduce(
        0, classes, 0.0F, [&](Index label) { return weight(label); }, Plus());
  }
  MANTISSA_PORTABLE ClassShares shares(Index target) const {
    return {smoothing, static_cast<float>(classes), weight(target)};
  }
  MANTISSA_PORTABLE bool is_faulty(int64_t row) const {
    return targets[row] != ignore_index && (targets[row] < 0 || targets[row] >= classes);
  }
};

template <class View>
struct ClassificationLoss {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  ScoreRows<View> rows;
  float* losses;
  float* row_weights;
  BadIndexReport report;

  template <class Team>
  MANTISSA_PORTABLE float loss_of(const Team& team, Index index, Index target) const {
    const Row<View> row{index * rows.classes, rows.classes};
    const Normaliser normaliser =
        rows.scores_are_logits ? normalise(team, rows.scores, row) : Normaliser{0, 1};
    team.once([&] { rows.normalisers[index] = normaliser; });
    const auto shifted_scores = [&](Index i) {
      const Values x = row.read(rows.scores, i, normaliser.max);
      return rows.weight(row.column_of(i)) *
             Values::of([&](int lane) { return x[lane] - normaliser.max; }).fold(Plus());
    };
    return rows.shares(target).loss(normaliser.log_probability(row.element(rows.scores, target)), [&] {
      return team.reduce(row.first_pack(), row.end_pack(), 0.0F, shifted_scores, Plus()) -
             math::log(normaliser.total) * rows.total_weight(team);
    });
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index index) const {
    const int64_t target = rows.targets[index];
    float loss = 0;
    float weight = 0;
    if (rows.is_faulty(index)) {
      // NaN makes the step skip itself, so nothing is harmed before the host hears.
      loss = weight = math::not_a_number;
      team.once([&] {
        report.file(index, target, rows.classes, [&](int64_t row) { return rows.is_faulty(row); });
      });
    } else if (target != rows.ignore_index) {
      loss = loss_of(team, index, static_cast<Index>(target));
      weight = rows.weight(static_cast<Index>(target));
    }
    team.once([&] {
      losses[index] = loss;
      row_weights[index] = weight;
    });
  }
};

template <class View>
struct ClassificationLossBackward {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  ScoreRows<View> rows;
  const float* grad;
  Word<Index> grad_stride;
  View result;
  Amax amax;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index index) const {
    const Row<View> row{index * rows.classes, rows.classes};
    const auto write = [&](auto values_of) {
      const auto write_pack = [&](Index i) {
        const Values values = values_of(i);
        row.write(result, i, values);
        return magnitudes(row.trimmed(i, values)).fold(Larger());
      };
      const uint32_t largest = team.reduce(row.first_pack(), row.end_pack(), 0U, write_pack, Larger());
      if (amax.bits != nullptr) team.raise_once(amax, largest);
    };
    if (rows.is_faulty(index) || rows.targets[index] == rows.ignore_index) {
      const float value = rows.is_faulty(index) ? math::not_a_number : 0.0F;
      return write([&](Index) { return Values::filled(value); });
    }
    const auto target = static_cast<Index>(rows.targets[index]);
    const ClassShares shares = rows.shares(target);
    const Normaliser normaliser = rows.normalisers[index];
    const ClassShares::Gradient parts = shares.gradient(
        grad[index * grad_stride], shares.total([&] { return rows.total_weight(team); }), normaliser.total);
    write([&](Index i) {
      const Values x = row.read(rows.scores, i, 0);
      const Index column = row.column_of(i);
      return Values::of([&](int lane) {
        const float pull =
            rows.scores_are_logits ? math::exp(x[lane] - normaliser.max) * parts.per_exponential : 0;
        return pull - rows.weight(column) * parts.per_weight -
               (column + lane == target ? parts.at_target : 0);
      });
    });
  }
};

MANTISSA_LAUNCHES_UNMIXED(Teams, ClassificationLoss)
MANTISSA_LAUNCHES_UNMIXED(Teams, ClassificationLossBackward)

}  // namespace mantissa::ops::cuda
