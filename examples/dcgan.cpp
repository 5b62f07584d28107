// A DCGAN (Radford et al., 2015), which learns to draw 32x32 images like those of a data set.
// Usage: dcgan [PRECISION] [STEPS] [FOLDER], where FOLDER holds CIFAR-10, IDX files or class folders.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

constexpr int64_t batch = 32, noise_size = 64;

struct Generator : nn::Sequential {
  explicit Generator(int64_t channels) {
    const nn::ConvTranspose2d::Options doubling{.stride = 2, .padding = 1};
    append<nn::ConvTranspose2d>(noise_size, 128, 4);
    for (const int64_t width : {128, 64, 32}) {
      append<nn::BatchNorm2d>(width);
      append<nn::ReLU>();
      append<nn::ConvTranspose2d>(width, width > 32 ? width / 2 : channels, 4, doubling);
    }
    append<nn::Tanh>();
  }
};

struct Discriminator : nn::Sequential {
  explicit Discriminator(int64_t channels) {
    for (const int64_t width : {32, 64, 128}) {
      append<nn::Conv2d>(width > 32 ? width / 2 : channels, width, 4,
                         nn::Conv2d::Options{.stride = 2, .padding = 1});
      if (width > 32) append<nn::BatchNorm2d>(width);
      append<nn::LeakyReLU>(0.2);
    }
    append<nn::Conv2d>(128, 1, 4);
  }
};

/// How far the logits are from calling every image real (1) or drawn (0).
Tensor verdict_loss(const Tensor& logits, double label) {
  return binary_cross_entropy_with_logits(logits, full(logits.shape(), label));
}

int main(int argc, char** argv) try {
  const amp::Policy policy = amp::Policy::named(argc > 1 ? argv[1] : "bf16");
  const data::ImageData data = data::load_images(argc > 3 ? argv[3] : data::default_data_folder());
  data::ImageLoader loader(data.train, {.batch_size = batch, .mean = {0.5}, .deviation = {0.5}});

  Generator generator(data.train.images.size(1));
  Discriminator judge(data.train.images.size(1));
  const train::AdamOptions options{.lr = 0.0005, .beta1 = 0.5};
  train::Adam generator_adam(generator.parameters(), options), judge_adam(judge.parameters(), options);
  train::Trainer generator_trainer(generator, generator_adam, policy),
      judge_trainer(judge, judge_adam, policy);

  for (int64_t step = 1, steps = argc > 2 ? std::stoi(argv[2]) : 500; step <= steps; ++step) {
    const int64_t batches = loader.batches_per_epoch();
    const Tensor real = interpolate(loader.batch(step / batches, step % batches).inputs,
                                    {.size = 32, .mode = Interpolation::bilinear});
    const Tensor noise = randn({batch, noise_size, 1, 1});
    Tensor drawn;
    generator_trainer.step([&] { return verdict_loss(judge(drawn = generator(noise)), 1); });
    const auto result = judge_trainer.step(
        [&] { return verdict_loss(judge(real), 1) + verdict_loss(judge(drawn.detach()), 0); });
    if (step % 20 != 0) continue;
    std::cout << "step " << step << ": discriminator's loss " << result.loss()
              << ", distance between the mean images "
              << l1_loss(mean(drawn.detach(), 0), mean(real, 0)).item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "dcgan: " << error.what() << '\n';
  return 1;
}
