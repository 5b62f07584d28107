#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/softmax_row.h"

namespace mantissa::ops::cpu {
namespace {

/// A problem's inputs in the form that both passes read.
struct TargetRows {
  explicit TargetRows(const Classification& problem)
      : order(Axes::iota(problem.scores.rank())),
        classes(problem.scores.size(-1)),
        count(problem.targets.numel()),
        workers(workers_for(count, classes * softmax_element_cost)),
        scores(problem.scores, order),
        packed_targets(packed(problem.targets, Axes::iota(problem.targets.rank()), DType::i64)),
        targets(packed_targets.data<int64_t>()),
        weight_buffer(classes),
        weights(weight_buffer.of(0)),
        buffers(2 * classes, workers) {
    if (problem.class_weights.defined()) {
      TileReader(problem.class_weights, {0}).copy(0, classes, weights);
    } else {
      std::fill_n(weights, classes, 1.0F);
    }
    for (int64_t row = 0; row < count; ++row) {
      if (targets[row] != problem.ignore_index && (targets[row] < 0 || targets[row] >= classes))
        throw_bad_target(targets[row], row, classes);
    }
  }

  Axes order;
  int64_t classes, count;
  int workers;
  TileReader scores;
  Tensor packed_targets;
  const int64_t* targets;
  Scratch weight_buffer;
  float* weights;
  Scratch buffers;
};

}  // namespace

void classification_loss(const Classification& problem, RowLosses& result) {
  const TargetRows rows(problem);
  const int64_t classes = rows.classes;
  const float smoothing = problem.label_smoothing;
  float* losses = result.losses.mutable_data<float>();
  float* row_weights = result.weights.mutable_data<float>();
  parallel_for(rows.count, rows.workers, [&](Share share) {
    float* spare = rows.buffers.of(share.worker);
    for (int64_t row = share.begin; row < share.end; ++row) {
      const int64_t target = rows.targets[row];
      losses[row] = row_weights[row] = 0;
      if (target == problem.ignore_index) continue;

      const float* scores = rows.scores.read(row * classes, classes, spare + classes);
      const Normaliser normaliser =
          problem.scores_are_logits ? normalise(scores, classes, spare) : Normaliser{0, 1};
      row_weights[row] = rows.weights[target];
      losses[row] -= (1 - smoothing) * rows.weights[target] * normaliser.log_probability(scores[target]);
      // Skipped rather than multiplied by zero, as a masked class has a log-probability of minus infinity.
      if (smoothing == 0) continue;
      simd().shift_and_scale(scores, -normaliser.max, 1, spare, classes);
      simd().shift_and_scale(spare, -std::log(normaliser.total), smoothing / static_cast<float>(classes),
                             spare, classes);
      simd().map(Formula::mul, classes, spare, spare, rows.weights, nullptr);
      losses[row] -= simd().sum(spare, classes);
    }
  });
}

void classification_loss_backward(const Classification& problem, const Tensor& grad, Tensor& result) {
  const TargetRows rows(problem);
  const int64_t classes = rows.classes;
  const TileReader grad_reader(grad, Axes::iota(problem.targets.rank()), problem.targets.shape());
  const TileWriter writer(result, rows.order);
  const float spread = problem.label_smoothing / static_cast<float>(classes);
  const float spread_weight = spread * simd().sum(rows.weights, classes);
  parallel_for(rows.count, rows.workers, [&](Share share) {
    float* spare = rows.buffers.of(share.worker);
    for (int64_t row = share.begin; row < share.end; ++row) {
      const int64_t target = rows.targets[row];
      float* gradient = writer.target(row * classes, spare + classes);
      if (target == problem.ignore_index || !problem.scores_are_logits) std::fill_n(gradient, classes, 0.0F);
      if (target != problem.ignore_index) {
        float g = 0;
        grad_reader.copy(row, 1, &g);
        const float target_weight = (1 - problem.label_smoothing) * rows.weights[target];
        if (problem.scores_are_logits) {
          const float total =
              normalise(rows.scores.read(row * classes, classes, spare), classes, gradient).total;
          simd().shift_and_scale(gradient, 0, g * (target_weight + spread_weight) / total, gradient, classes);
        }
        if (spread != 0) {
          simd().shift_and_scale(rows.weights, 0, g * spread, spare, classes);
          simd().map(Formula::sub, classes, gradient, gradient, spare, nullptr);
        }
        gradient[target] -= g * target_weight;
      }
      writer.write(row * classes, classes, gradient);
    }
  });
}

}  // namespace mantissa::ops::cpu
