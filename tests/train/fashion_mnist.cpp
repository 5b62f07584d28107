#include "support/models.h"

using namespace mantissa;

TEST_CASE("LeNet learns Fashion-MNIST in every precision" * doctest::test_suite("long")) {
  const data::ImageData data = data::load_images(FASHION_MNIST_FOLDER);
  REQUIRE(data.train.images.shape() == Shape{60'000, 1, 28, 28});
  for (const amp::Policy& policy :
       {amp::Policy::fp32(), amp::Policy::bf16(), amp::Policy::fp16(amp::OptLevel::O2)}) {
    INFO(to_json(policy));
    manual_seed(0);
    models::LeNet net({.channels = 1, .size = 28});
    net.set_device(test::device());
    train::ClassificationTask task(
        [&](const Tensor& images) { return net(images); }, data,
        {.batch_size = 32, .mean = {0.5}, .deviation = {0.5}, .device = test::device()});
    train::Sgd sgd(
        net.parameters(),
        {.lr = 0.02, .momentum = 0.9, .schedule = train::Schedule::linear(task.batches_per_epoch())});
    train::Trainer trainer(net, sgd, policy);
    const test::TemporaryFolder folder;
    const train::RunSummary summary = train::run(trainer, task, {.folder = folder.path()});
    CHECK(summary.metrics.at("test_accuracy") > 0.82);
    CHECK(summary.progress.skipped_steps < 10);
  }
}
