// A U-Net (Ronneberger et al., 2015) that finds a faint disc in noise. Usage: unet [PRECISION] [STEPS]

#include "unet.h"

#include <iostream>

using namespace mantissa;

constexpr int64_t batch = 8, side = 64;

int main(int argc, char** argv) try {
  example::UNet net;
  train::AdamW adamw(net.parameters(), {.lr = 0.003});
  train::Trainer trainer(net, adamw, amp::Policy::named(argc > 1 ? argv[1] : "bf16"));

  const Tensor across = linspace(0, 1, side), down = unsqueeze(across, 1);
  for (int step = 1, steps = argc > 2 ? std::stoi(argv[2]) : 60; step <= steps; ++step) {
    const Tensor x = across - rand({batch, 1, 1, 1}), y = down - rand({batch, 1, 1, 1});
    const Tensor disc = x * x + y * y < 0.15, images = disc + randn({batch, 3, side, side});
    Tensor logits;
    const auto result =
        trainer.step([&] { return binary_cross_entropy_with_logits(logits = net(images), disc); });
    if (step % 10 != 0) continue;
    std::cout << "step " << step << ": loss " << result.loss() << ", pixel accuracy "
              << mean((logits > 0) == disc).item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "unet: " << error.what() << '\n';
  return 1;
}
