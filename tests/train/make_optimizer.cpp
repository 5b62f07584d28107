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

TEST_CASE("a recipe can be trained with any other optimiser but Muon, which brings its own defaults") {
  const OneWeight net(1);
  const models::Hyperparameters& recipe = models::find_model("resnet9").hyperparameters;
  const auto described = [&](const std::string& name) {
    const auto optimizer = train::make_optimizer(train::with_optimizer(recipe, name), net, {1});
    return concat(optimizer->base_rates()[0], " ", optimizer->describe());
  };
  const auto by_default = [](const train::Optimizer& optimizer) {
    return concat(optimizer.lr(), " ", optimizer.describe());
  };
  CHECK(described("adam") == by_default(train::Adam(net.parameters())));
  CHECK(described("rmsprop") == by_default(train::RmsProp(net.parameters())));
  CHECK(described("lion") == by_default(train::Lion(net.parameters())));
  CHECK(described("adafactor") == by_default(train::Adafactor(net.parameters())));
  CHECK(described("adamw") == by_default(train::AdamW(net.parameters(), {.lr = recipe.lr})));
  CHECK(train::with_optimizer(recipe, "sgd").weight_decay == recipe.weight_decay);
  check_error<InputError>([&] { described("muon"); }, "Muon needs a recipe");
  check_error<InputError>([&] { described("lamb"); }, "but is 'lamb'");
}

TEST_CASE("by name, a step schedule falls at each third of the run, and one-cycle peaks after the warm-up") {
  const OneWeight net(1);
  const auto factors = [&](const std::string& schedule, int64_t epochs, std::optional<int64_t> warmup = {}) {
    return train::make_optimizer({.epochs = epochs, .batch_size = 1, .lr = 1, .schedule = schedule}, net,
                                 {.batches_per_epoch = 1, .warmup = warmup})
        ->schedules()[0]
        .to_vector();
  };
  CHECK(factors("step", 6, 2) == Floats{0.5, 1, 0.1, 0.1, 0.01, 0.01, 0.001});
  CHECK(factors("one-cycle", 20) == train::Schedule::one_cycle(20).factors());
  CHECK(factors("one-cycle", 20, 10)[9] == 1);
  for (const std::string& name : train::schedule_names()) CHECK(factors(name, 0).size() == 1);
  check_error<InputError>([&] { factors("step", 6, 7); }, "does not fit");
}

TEST_CASE("an unknown optimiser or schedule is not replaced by another") {
  const OneWeight net(1);
  check_error<InputError>(
      [&] { train::make_optimizer({.epochs = 1, .batch_size = 1, .optimizer = "lamb", .lr = 1}, net, {1}); },
      "must be sgd, adam, adamw, rmsprop, lion, adafactor or muon, but is 'lamb'");
  check_error<InputError>(
      [&] { train::make_optimizer({.epochs = 1, .batch_size = 1, .lr = 1, .schedule = "cyclic"}, net, {1}); },
      "must be constant, linear, cosine, step or one-cycle, but is 'cyclic'");
}
