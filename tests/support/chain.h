#pragma once

#include "support/models.h"

namespace mantissa::test {

/// Three layers that each multiply eight features by a number, so that a fault can be planted in any of them.
struct Chain : nn::Module<Chain> {
  Chain(float first, float second, float third) {
    for (const auto& [layer, gain] : {std::pair{&fc1, first}, {&fc2, second}, {&fc3, third}})
      layer->weight.assign(cast(unsqueeze(arange(8), 1) == arange(8), DType::f32) * gain);
    set_device(device());
  }

  Tensor forward(const Tensor& x) { return fc3(fc2(fc1(x))); }

  static constexpr nn::Linear::Options unbiased{.bias = false};
  nn::Linear& fc1 = add<nn::Linear>("fc1", 8, 8, unbiased);
  nn::Linear& fc2 = add<nn::Linear>("fc2", 8, 8, unbiased);
  nn::Linear& fc3 = add<nn::Linear>("fc3", 8, 8, unbiased);
};

struct ChainTraining {
  ChainTraining(std::array<float, 3> gains, const amp::Policy& policy,
                const train::TrainerOptions& options = {}, double lr = 0)
      : net(gains[0], gains[1], gains[2]),
        sgd(net.parameters(), {.lr = lr}),
        trainer(net, sgd, policy, options) {}

  train::StepResult step() { return trainer.step(loss); }

  Chain net;
  train::Sgd sgd;
  train::Trainer trainer;
  Tensor inputs = here(ones({2, 8}));
  double loss_factor = 1;
  std::function<Tensor()> loss = [this] { return sum(net(inputs)) * loss_factor; };
};

}  // namespace mantissa::test
