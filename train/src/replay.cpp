#include "replay.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/random.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::train {

BufferSnapshot::BufferSnapshot(const nn::ModuleBase& model) : model_(model), before_(model.named_buffers()) {
  for (auto& [name, buffer] : before_) buffer = ops::clone(buffer);
}

void BufferSnapshot::restore_unless(const Tensor& keep) const {
  for (const auto& [name, buffer] : model_.named_buffers())
    ops::map_into(ops::Formula::where, buffer, keep, buffer, before_.at(name));
}

void BufferSnapshot::restore() const {
  for (const auto& [name, buffer] : model_.named_buffers()) ops::copy(before_.at(name), buffer);
}

void replay(nn::ModuleBase& model, const std::function<void()>& passes) {
  const Unobserved hidden;
  const BufferSnapshot buffers(model);
  const RandomState random = random_state();
  const auto undo = [&] {
    set_random_state(random);
    model.zero_grad();
    buffers.restore();
  };
  model.zero_grad();
  try {
    passes();
  } catch (...) {
    undo();
    throw;
  }
  undo();
}

const CastPolicy& reference_policy() {
  struct AllWide final : CastPolicy {
    DType choose(const OpDef& /*op*/, Inputs /*inputs*/, DType /*widest*/) const override {
      return DType::f32;
    }
  };
  static const AllWide policy;
  return policy;
}

void run_reference(const std::function<Tensor()>& loss, double weight) {
  const CastPolicyGuard wide(&reference_policy());
  Tape tape;
  const Tensor value = loss();
  require_scalar_loss(value);
  tape.backward(value, full(value.shape(), weight, {DType::f32, value.device()}));
}

}  // namespace mantissa::train
