// An optimiser of your own: Adamax (Kingma and Ba, 2015). Loss scaling, clipping, skipped steps and
// checkpoints come from the library.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

struct Adamax : train::UpdateRule {
  std::string describe() const override { return "adamax"; }

  TensorMap initial_state(const Tensor& weight) const override {
    return {
        {"exp_avg", zeros_like(weight)}, {"exp_inf", zeros_like(weight)}, {"step", zeros({}, {DType::i64})}};
  }

  Tensor update(const Tensor& weight, const Tensor& loss_gradient, TensorMap& state,
                const train::UpdateSettings& settings) const override {
    const double beta1 = settings.momentum;
    const Tensor gradient = loss_gradient + settings.weight_decay * weight;
    Tensor &average = state["exp_avg"], &largest = state["exp_inf"], &step = state["step"];
    average = beta1 * average + (1 - beta1) * gradient;
    largest = maximum(0.999 * largest, abs(gradient) + 1e-8);
    step = step + 1;
    return settings.lr / (1 - pow(beta1, step)) * average / largest;
  }
};

int main() try {
  constexpr int64_t steps = 600;
  nn::Sequential net;
  net.append<nn::Linear>(2, 32);
  net.append<nn::GELU>();
  net.append<nn::Linear>(32, 1);
  train::Optimizer adamax(net.parameters(), std::make_shared<Adamax>(),
                          {.lr = 0.05, .momentum = 0.9, .schedule = train::Schedule::cosine(steps)});
  train::Trainer trainer(net, adamax, amp::Policy::fp16(), {.max_grad_norm = 1});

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
