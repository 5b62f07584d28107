// A Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017), which learns a ring of points in fp16.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

constexpr int64_t batch = 256, noise_size = 8, width = 64;

struct Mlp : nn::Module<Mlp> {
  Mlp(int64_t inputs, int64_t outputs)
      : first(add<nn::Linear>("first", inputs, width)),
        second(add<nn::Linear>("second", width, width)),
        last(add<nn::Linear>("last", width, outputs)) {}

  Tensor forward(const Tensor& x) { return last(gelu(second(gelu(first(x))))); }

  nn::Linear &first, &second, &last;
};

/// Points at a distance of 2 from the origin.
Tensor real_points() {
  const Tensor directions = randn({batch, 2});
  return 2 * directions / norm(directions, 1, /*keepdim=*/true);
}

/// Holds the critic's slope near 1 between the real points and the fake ones.
Tensor gradient_penalty(Mlp& critic, const Tensor& real, const Tensor& fake) {
  const Tensor share = rand({batch, 1});
  const Tensor between = watch(share * real + (1 - share) * fake);
  const Tensor slope = grad(sum(critic(between)), between);
  return mean(pow(norm(slope, 1) - 1, 2));
}

int main() try {
  constexpr int64_t steps = 1000;
  Mlp generator(noise_size, 2), critic(2, 1);
  const train::AdamWOptions options{.lr = 0.002, .beta1 = 0.5, .beta2 = 0.9, .weight_decay = 0};
  train::AdamW generator_adam(generator.parameters(), options), critic_adam(critic.parameters(), options);
  train::Trainer generator_trainer(generator, generator_adam, amp::Policy::fp16());
  train::Trainer critic_trainer(critic, critic_adam, amp::Policy::fp16());
  const auto fake_points = [&] { return generator(randn({batch, noise_size})); };

  for (int64_t step = 0; step < steps; ++step) {
    for (int turn = 0; turn < 5; ++turn) {
      const Tensor real = real_points(), fake = fake_points().detach();
      critic_trainer.step([&] {
        return mean(critic(fake)) - mean(critic(real)) + 0.1 * gradient_penalty(critic, real, fake);
      });
    }
    generator_trainer.step([&] { return -mean(critic(fake_points())); });
  }

  const Tensor points = fake_points();
  std::cout << "mean distance from the ring " << mean(abs(norm(points, 1) - 2)).item() << ", centre "
            << norm(mean(points, 0)).item() << " from the origin\n";
} catch (const std::exception& error) {
  std::cerr << "wgan: " << error.what() << '\n';
  return 1;
}
