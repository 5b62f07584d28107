#include "step/replay.h"

#include <algorithm>
#include <numeric>

#include "mantissa/autograd/observer.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/random.h"
#include "mantissa/ops/creation.h"

namespace mantissa::train {

std::vector<WeightedLoss> weighted_losses(const std::vector<int64_t>& sizes,
                                          const std::function<Tensor(size_t)>& loss) {
  if (sizes.empty() || std::ranges::min(sizes) < 0)
    throw Error("step: needs at least one micro-batch, and no negative size");
  const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  std::vector<WeightedLoss> losses;
  for (size_t i = 0; i < sizes.size(); ++i)
    losses.push_back(
        {[&loss, i] { return loss(i); }, static_cast<double>(sizes[i]) / std::max(1.0, total), total});
  return losses;
}

void replay(nn::ModuleBase& model, const std::function<void()>& passes, const RandomDraws& draws) {
  const Unobserved hidden;
  const RandomReplay own_streams(draws);
  // It records nothing, but its journal hears of every model that the passes call.
  const Tape outer_tape;
  Journal& journal = outer_tape.journal();
  model.keep_buffers(journal);
  journal.keep_gradients();
  const auto undo = [&] {
    model.zero_grad();
    journal.discard_step();
  };
  const NoGrad paused;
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
