// A data set of your own: the angle of a point, from its coordinates. It runs unchanged under mpirun.

#include <cmath>
#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

struct Arc : data::Dataset {
  int64_t size() const override { return 1000; }

  data::Sample get(int64_t index, int64_t /*epoch*/) const override {
    const float angle = 3 * static_cast<float>(index) / static_cast<float>(size());
    return {Tensor::from<float>({std::cos(angle), std::sin(angle)}), Tensor::from<float>({angle})};
  }
};

int main() try {
  const Arc arc;
  data::DataLoader loader(arc, {.batch_size = 64});

  nn::Sequential net;
  net.append<nn::Linear>(2, 32);
  net.append<nn::Tanh>();
  net.append<nn::Linear>(32, 1);
  train::AdamW adamw(net.parameters(), {.lr = 0.01});
  train::Trainer trainer(net, adamw);

  for (int epoch = 0; epoch < 20; ++epoch) {
    for (const auto& batch : loader) trainer.step([&] { return mse_loss(net(batch.inputs), batch.targets); });
  }

  const data::Batch all = data::DataLoader(arc, {.batch_size = arc.size(), .shuffle = false}).batch(0, 0);
  const float error = mse_loss(net(all.inputs), all.targets).item();
  if (ranks().is_first()) std::cout << "mean squared error " << error << '\n';
} catch (const std::exception& error) {
  std::cerr << "own_data: " << error.what() << '\n';
  return 1;
}
