#pragma once

#include <mantissa/mantissa.h>

// The run behind the files in version1_presets/, which the first release saved after two steps. Never change
// it.

namespace mantissa::test {

struct PresetRun {
  struct Net : nn::Module<Net> {
    explicit Net(bool with_attention) : attends(with_attention) { frozen.set_requires_grad(!with_attention); }
    Tensor forward(const Tensor& x) {
      const Tensor hidden = frozen(x);
      return attends ? sigmoid(attention(hidden, hidden, hidden)) * gain : hidden;
    }

    bool attends;
    nn::Linear& frozen = add<nn::Linear>("frozen", 2, 2);
    Parameter& gain = add_parameter("gain", ones({2}));
  };

  PresetRun(const std::string& precision, bool with_attention)
      : net(with_attention),
        trainer(net, adamw, amp::Policy::named(precision), {.loss_scaling = amp::LossScaling::fixed(8)}) {}

  train::StepResult step() {
    const Tensor x = Tensor::from<float>({0, 1, 2, -1}, {2, 2});
    return trainer.step([&] { return mse_loss(net(x), x); });
  }

  Net net;
  train::AdamW adamw{net.parameters(), {.lr = 0.05}};
  train::Trainer trainer;
};

}  // namespace mantissa::test
