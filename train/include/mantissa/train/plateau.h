#pragma once

#include "mantissa/train/optimizer.h"

namespace mantissa::train {

struct PlateauOptions {
  enum class Mode : uint8_t { min, max };
  enum class ThresholdMode : uint8_t { rel, abs };

  Mode mode = Mode::min;  ///< Whether a lower metric is better, or a higher one.
  double factor = 0.1;
  int64_t patience = 10;    ///< How many steps in a row may bring no improvement.
  double threshold = 1e-4;  ///< What an improvement must exceed: a share of the best metric, or an amount.
  ThresholdMode threshold_mode = ThresholdMode::rel;
  int64_t cooldown = 0;  ///< How many steps after a reduction do not count against the patience.
  double min_lr = 0;
  double eps = 1e-8;  ///< A reduction of no more than this is not made.
};

/// Lowers every group's learning rate when a metric has stopped improving. It changes the learning rate that
/// the optimiser's own schedule multiplies, and which the optimiser's checkpoint holds.
class ReduceLrOnPlateau {
 public:
  /// The optimiser must outlive it.
  explicit ReduceLrOnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});
  ReduceLrOnPlateau(const ReduceLrOnPlateau&) = delete;
  ReduceLrOnPlateau& operator=(const ReduceLrOnPlateau&) = delete;

  /// Takes one evaluation's metric, and returns whether it lowered a learning rate. NaN is no improvement.
  /// Under mpirun, every rank must call it with the same value.
  bool step(double metric);

  /// Its own tensors, to save or to load into.
  TensorMap state() const;

 private:
  bool improves(float metric) const;
  bool reduce();

  Optimizer& optimizer_;
  PlateauOptions options_;
  Tensor best_, num_bad_epochs_, cooldown_counter_;
};

}  // namespace mantissa::train
