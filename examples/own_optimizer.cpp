// An optimiser of your own: Lion (Chen et al., 2023). Loss scaling, clipping, skipped steps and checkpoints
// come from the library.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

struct Lion : train::UpdateRule {
  std::string describe() const override { return "lion"; }

  TensorMap initial_state(const Tensor& weight) const override { return {{"exp_avg", zeros_like(weight)}}; }

  Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                const train::UpdateSettings& settings) const override {
    Tensor& average = state["exp_avg"];
    const Tensor direction = settings.momentum * average + (1 - settings.momentum) * gradient;
    average = 0.99 * average + 0.01 * gradient;
    const Tensor sign = where(direction > 0, 1, where(direction < 0, -1, 0));
    return settings.lr * (sign + settings.weight_decay * weight);
  }
};

int main() try {
  constexpr int64_t steps = 600;
  nn::Sequential net;
  net.append<nn::Linear>(2, 32);
  net.append<nn::GELU>();
  net.append<nn::Linear>(32, 1);
  train::Optimizer lion(net.parameters(), std::make_shared<Lion>(),
                        {.lr = 0.01, .momentum = 0.9, .schedule = train::Schedule::cosine(steps)});
  train::Trainer trainer(net, lion, amp::Policy::fp16(), {.max_grad_norm = 1});

  const auto loss = [&] {
    const Tensor points = randn({128, 2});
    return mse_loss(net(points), norm(points, 1, /*keepdim=*/true));
  };
  for (int64_t step = 0; step < steps; ++step) trainer.step(loss);
  std::cout << "mean squared error " << loss().item() << '\n';
} catch (const std::exception& error) {
  std::cerr << "own_optimizer: " << error.what() << '\n';
  return 1;
}
