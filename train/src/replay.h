#pragma once

#include <functional>

#include "mantissa/amp/autocast.h"
#include "mantissa/nn/module.h"

namespace mantissa::train {

/// The model's buffers as they were before a step.
class BufferSnapshot {
 public:
  explicit BufferSnapshot(const nn::ModuleBase& model);

  /// Asks the model again, as forward may have replaced a buffer instead of writing into it.
  void restore_unless(const Tensor& keep) const;
  void restore() const;

 private:
  const nn::ModuleBase& model_;
  TensorMap before_;
};

/// Runs passes that must leave no trace: no outer observer sees them, and afterwards the buffers and the
/// random streams are as they were. The model has no gradients before or after.
void replay(nn::ModuleBase& model, const std::function<void()>& passes);

/// Runs every op in strict f32, even from weights that are stored in 16 bits.
const CastPolicy& reference_policy();

/// One forward and backward pass under that policy.
void run_reference(const std::function<Tensor()>& loss, double weight = 1);

}  // namespace mantissa::train
