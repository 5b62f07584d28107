// A model of your own, trained in fp16 with its last layer kept in fp32.
// Usage: custom_model [FOLDER], where FOLDER holds CIFAR-10 or IDX files such as Fashion-MNIST's.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

// The model names no precision: that is a property of the run.
struct Net : nn::Module<Net> {
  Net(int64_t pixels, int64_t classes)
      : stem(add<nn::Linear>("stem", pixels, 128)),
        hidden(add<nn::Linear>("hidden", 128, 128)),
        head(add<nn::Linear>("head", 128, classes)) {}

  Tensor forward(const Tensor& images) {
    const Tensor x = relu(stem(flatten(images, 1)));
    return head(x + gelu(hidden(x)));
  }

  nn::Linear &stem, &hidden, &head;
};

int main(int argc, char** argv) try {
  const data::ImageData data = data::load_images(argc > 1 ? argv[1] : data::default_data_folder());
  data::ImageLoader training(data.train, {.batch_size = 64});
  data::ImageLoader test(data.test, {.batch_size = 500, .shuffle = false});

  Net net(data.train.images.numel() / data.train.size(), data.classes);
  const auto schedule = train::Schedule::cosine(2 * training.batches_per_epoch());
  train::AdamW adamw(net.parameters(), {.lr = 0.001, .schedule = schedule});
  train::Trainer trainer(net, adamw, amp::Policy::fp16().exempt("head"));

  for (int epoch = 1; epoch <= 2; ++epoch) {
    for (const auto& batch : training) {
      trainer.step([&] { return cross_entropy(net(batch.inputs), batch.targets); });
    }

    const amp::Autocast autocast = trainer.autocast();
    int64_t correct = 0;
    for (const auto& batch : test) {
      correct += sum(argmax(net(batch.inputs), 1) == batch.targets).item<int64_t>();
    }
    std::cout << "epoch " << epoch << ": " << correct << " of " << data.test.size() << " correct, loss scale "
              << trainer.scaler().scale() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "custom_model: " << error.what() << '\n';
  return 1;
}
