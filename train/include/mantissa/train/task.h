#pragma once

#include <map>
#include <string>
#include <vector>

#include "mantissa/core/tensor.h"

namespace mantissa::train {

/// Values by name, such as "test_accuracy".
using Metrics = std::map<std::string, double>;

inline constexpr const char* validation_prefix = "val_";

/// A model with its data and its loss: what a run trains. Under mpirun, every rank selects each batch and
/// evaluates; but loss() may be replayed on one alone, so it must not communicate with the others.
class Task {
 public:
  virtual ~Task() = default;

  virtual int64_t batches_per_epoch() const = 0;
  /// Makes a batch current, and returns how many samples it has over all ranks. The same arguments must give
  /// the same batch.
  virtual int64_t select_batch(int64_t epoch, int64_t index) = 0;
  /// The mean loss of this rank's share of the current batch. It may be asked for more than once.
  virtual Tensor loss() = 0;
  /// Measures the test set. A run calls it with the model in eval(). A long one should call
  /// throw_if_interrupted() periodically.
  virtual Metrics evaluate() = 0;
  /// Takes the place of evaluate() after a run's last step, and so may spend longer.
  virtual Metrics evaluate_finally() { return evaluate(); }
  /// Measures the validation set in the same way, or gives nothing if there is none. With one, a run
  /// validates after each epoch and tests only at its end. It adds "val_" to any name that lacks that.
  virtual Metrics validate() { return {}; }

  /// For gradient accumulation: the sizes of the parts of this rank's share of the current batch, in samples
  /// or tokens. If there are any, a run takes one pass over each part's loss in place of one over loss().
  virtual std::vector<int64_t> micro_batch_sizes() const { return {}; }
  /// The mean loss of one of those parts.
  virtual Tensor micro_batch_loss(size_t /*index*/) { return loss(); }
};

}  // namespace mantissa::train
