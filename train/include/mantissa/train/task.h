#pragma once

#include <map>
#include <string>

#include "mantissa/core/tensor.h"

namespace mantissa::train {

/// Values by name, such as "test_accuracy".
using Metrics = std::map<std::string, double>;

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
  /// A run calls it with the model in eval(). A long one should call throw_if_interrupted() periodically.
  virtual Metrics evaluate() = 0;
  /// Takes the place of evaluate() after a run's last step, and so may spend longer.
  virtual Metrics evaluate_finally() { return evaluate(); }
};

}  // namespace mantissa::train
