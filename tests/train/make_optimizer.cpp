#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("hyperparameters give an optimiser that warms up and decays over the run") {
  const models::Hyperparameters hyperparameters{
      .epochs = 2, .batch_size = 1, .lr = 0.5, .schedule = "linear", .warmup = 100};
  CHECK(train::warmup_steps(hyperparameters, {.batches_per_epoch = 4}) == 2);
  CHECK(train::warmup_steps(hyperparameters, {.batches_per_epoch = 1000}) == 100);
  CHECK(train::warmup_steps(hyperparameters, {.batches_per_epoch = 4, .warmup = 5}) == 5);

  OneWeight net(1);
  const auto optimizer = train::make_optimizer(hyperparameters, net, {.batches_per_epoch = 4});
  train::Trainer trainer(net, *optimizer);
  const auto step = [&] { trainer.step([&] { return sum(net(1.0F)); }); };
  step();
  CHECK(net.state_dict().at("w").item() == doctest::Approx(0.75));
  CHECK(optimizer->lr() == doctest::Approx(0.5));
  for (int i = 1; i < 8; ++i) step();
  CHECK(optimizer->lr() == 0);
}

TEST_CASE("beside Muon, an SGD group's learning rate follows the batch size, and it is frozen on time") {
  const models::Hyperparameters hyperparameters{
      .epochs = 4,
      .batch_size = 100,
      .optimizer = "muon",
      .lr = 0.25,
      .momentum = 0.5,
      .sgd_groups = {{"head.bias", 0.01, 0.9, 2}, {".bias", 0.02, 0.9}}};
  SmallNet net;
  const auto optimizer =
      train::make_optimizer(hyperparameters, net, {.batches_per_epoch = 1, .training_samples = 10});
  CHECK(optimizer->lr(0) == doctest::Approx(0.25));
  CHECK(optimizer->lr(1) == doctest::Approx(0.1));
  CHECK(optimizer->lr(2) == doctest::Approx(0.2));

  const auto frozen_in = [&](int64_t epoch) {
    train::freeze_finished_groups(hyperparameters, net, epoch);
    std::vector<std::string> names;
    for (const nn::NamedParameter& named : net.named_parameters()) {
      if (!named.parameter.requires_grad()) names.push_back(named.name);
    }
    return join(names);
  };
  CHECK(frozen_in(2) == "head.bias");
  CHECK(frozen_in(1) == "");
}

TEST_CASE("an unknown optimiser or schedule is not replaced by another") {
  const OneWeight net(1);
  check_error<InputError>(
      [&] { train::make_optimizer({.epochs = 1, .batch_size = 1, .optimizer = "adam", .lr = 1}, net, {1}); },
      "must be sgd, adamw or muon, but is 'adam'");
  check_error<InputError>(
      [&] { train::make_optimizer({.epochs = 1, .batch_size = 1, .lr = 1, .schedule = "step"}, net, {1}); },
      "must be constant, linear or cosine, but is 'step'");
}
