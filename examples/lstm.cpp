// An LSTM that forecasts noisy waves of any pitch. Usage: lstm [PRECISION] [STEPS]

#include "lstm.h"

#include <iostream>

using namespace mantissa;

constexpr int64_t batch = 32, length = 400;

int main(int argc, char** argv) try {
  example::Forecaster net;
  train::AdamW adamw(net.parameters(), {.lr = 0.01});
  train::Trainer trainer(net, adamw, amp::Policy::named(argc > 1 ? argv[1] : "bf16"), {.max_grad_norm = 1});

  const Tensor time = unsqueeze(arange(length + 1), 1);
  for (int step = 1, steps = argc > 2 ? std::stoi(argv[2]) : 100; step <= steps; ++step) {
    const Tensor waves = sin(time * (0.1 + 0.4 * rand({batch, 1, 1})) + 7 * rand({batch, 1, 1}));
    const Tensor seen = slice(waves, 1, 0, length) + 0.2 * randn({batch, length, 1}),
                 next = slice(waves, 1, 1, length + 1);
    const auto result = trainer.step([&] { return mse_loss(net(seen), next); });
    if (step % 10 != 0) continue;
    std::cout << "step " << step << ": loss " << result.loss() << ", repeating the last value "
              << mse_loss(seen, next).item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "lstm: " << error.what() << '\n';
  return 1;
}
