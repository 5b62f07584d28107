#include <algorithm>
#include <numeric>

#include "support/session.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

using Doubles = std::vector<double>;

/// The published rules for one matrix, in double.
struct AdaptiveReference {
  static constexpr size_t rows = 5, columns = 7;

  void update(const train::AdamOptions& options, const Doubles& gradients) {
    for (size_t i = 0; i < values.size(); ++i) {
      const double gradient = gradients[i] + options.weight_decay * values[i];
      first[i] = options.beta1 * first[i] + (1 - options.beta1) * gradient;
      second[i] = options.beta2 * second[i] + (1 - options.beta2) * gradient * gradient;
      third[i] = options.amsgrad ? std::max(third[i], second[i]) : second[i];
      values[i] -= options.lr * first[i] / (1 - std::pow(options.beta1, step)) /
                   (std::sqrt(third[i] / (1 - std::pow(options.beta2, step))) + options.eps);
    }
  }

  void update(const train::RmsPropOptions& options, const Doubles& gradients) {
    for (size_t i = 0; i < values.size(); ++i) {
      const double gradient = gradients[i] + options.weight_decay * values[i];
      if (options.centered) first[i] = options.alpha * first[i] + (1 - options.alpha) * gradient;
      second[i] = options.alpha * second[i] + (1 - options.alpha) * gradient * gradient;
      third[i] =
          options.momentum * third[i] + gradient / (std::sqrt(second[i] - first[i] * first[i]) + options.eps);
      values[i] -= options.lr * third[i];
    }
  }

  void update(const train::LionOptions& options, const Doubles& gradients) {
    for (size_t i = 0; i < values.size(); ++i) {
      const double mixed = options.beta1 * first[i] + (1 - options.beta1) * gradients[i];
      values[i] -=
          options.lr * ((mixed == 0 ? 0 : std::copysign(1, mixed)) + options.weight_decay * values[i]);
      first[i] = options.beta2 * first[i] + (1 - options.beta2) * gradients[i];
    }
  }

  /// With the paper's sums over rows and columns, where the library has means.
  void update(const train::AdafactorOptions& options, const Doubles& gradients) {
    const double share = std::pow(step, options.beta2_decay);
    for (size_t i = 0; i < values.size(); ++i) {
      first[i] *= 1 - share;
      second[i] *= 1 - share;
    }
    for (size_t i = 0; i < values.size(); ++i) {
      first[i / columns] += share * gradients[i] * gradients[i];
      second[i % columns] += share * gradients[i] * gradients[i];
    }
    const double total = std::accumulate(first.begin(), first.end(), 0.0);
    for (size_t i = 0; i < values.size(); ++i)
      third[i] =
          gradients[i] / std::max(std::sqrt(first[i / columns] * second[i % columns] / total), options.eps1);
    const double size = std::max(options.eps2, rms(values)) * std::min(options.lr, 1 / std::sqrt(step)) /
                        std::max(1.0, rms(third) / options.d);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] -= size * third[i] + options.lr * options.weight_decay * values[i];
  }

  static double rms(const Doubles& x) {
    return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size()));
  }

  Doubles values;
  Doubles first = Doubles(rows * columns), second = first, third = first;
  int step = 0;
};

/// Under a loss scale, with clipping in some steps, and with a row whose gradient is always zero.
template <class Optimizer, class Options>
void check_adaptive_rule(const Options& options) {
  constexpr double max_norm = 8;
  manual_seed(0);
  Parameter weight(transpose(here(randn({AdaptiveReference::columns, AdaptiveReference::rows})), 0, 1));
  Optimizer optimizer(std::vector{weight}, options);
  amp::LossScaler scaler(amp::LossScaling::fixed(1024), device());
  AdaptiveReference reference{weight.to_vector<double>()};
  for (reference.step = 1; reference.step <= 12; ++reference.step) {
    const Tensor slope =
        here(randn(weight.shape())) * tensor({0, 1, 1, 1, 1}, {5, 1}) * (6.0 / reference.step);
    Doubles gradients = slope.to_vector<double>();
    const double clip = std::min(1.0, max_norm / norm(slope).item());
    for (double& gradient : gradients) gradient *= clip;
    reference.update(options, gradients);
    Tape tape;
    scaler.backward(tape, sum(weight * slope));
    optimizer.step(scaler, {.max_grad_norm = max_norm});
  }
  CHECK(largest_difference(
            weight, tensor({reference.values.begin(), reference.values.end()}, weight.shape())) < 3e-6);
}

/// Each of six parameters has another optimiser.
struct AdaptiveSession {
  explicit AdaptiveSession(const amp::Policy& policy) : trainer(net, all, policy, {.max_grad_norm = 1}) {}

  void train(int steps) {
    for (int i = 0; i < steps; ++i) trainer.step([&] { return net.random_loss(); });
  }

  SmallNet net;
  train::Adafactor matrix{std::vector{net.block.fc1.weight}};
  train::Adafactor vector{std::vector{net.block.fc1.bias}, {.weight_decay = 0.1}};
  train::Lion lion{std::vector{net.block.fc2.weight},
                   {.lr = 0.01, .schedule = train::Schedule::one_cycle(8)}};
  train::RmsProp rmsprop{std::vector{net.block.fc2.bias}, {.momentum = 0.5, .centered = true}};
  train::Adam adam{std::vector{net.head.weight}, {.lr = 0.01, .weight_decay = 0.1}};
  train::Adam amsgrad{std::vector{net.head.bias}, {.lr = 0.01, .amsgrad = true}};
  train::Combined all{{&matrix, &vector, &lion, &rmsprop, &adam, &amsgrad}};
  train::Trainer trainer;
};

}  // namespace

TEST_CASE("Adam follows its update rule") {
  for (const train::AdamOptions& options :
       {train::AdamOptions{},
        {.lr = 0.1, .beta1 = 0.5, .eps = 0.01, .weight_decay = 0.2},
        {.lr = 0.1, .amsgrad = true},
        {.lr = 0.1, .beta1 = 0, .beta2 = 0.8, .weight_decay = 0.2, .amsgrad = true}})
    check_adaptive_rule<train::Adam>(options);
}

TEST_CASE("RMSprop follows its update rule") {
  check_adaptive_rule<train::RmsProp>(train::RmsPropOptions{});
  check_adaptive_rule<train::RmsProp>(train::RmsPropOptions{
      .alpha = 0.9, .eps = 0.01, .weight_decay = 0.1, .momentum = 0.8, .centered = true});
}

TEST_CASE("Lion follows its update rule") {
  check_adaptive_rule<train::Lion>(train::LionOptions{});
  check_adaptive_rule<train::Lion>(
      train::LionOptions{.lr = 0.1, .beta1 = 0.5, .beta2 = 0.8, .weight_decay = 0.3});
}

TEST_CASE("Adafactor follows its update rule, and keeps only rows and columns") {
  check_adaptive_rule<train::Adafactor>(train::AdafactorOptions{});
  check_adaptive_rule<train::Adafactor>(
      train::AdafactorOptions{.lr = 0.4, .beta2_decay = -0.5, .eps2 = 0.9, .d = 1.1, .weight_decay = 0.1});

  nn::Linear layer(7, 2);
  layer.bias.assign(Tensor::from<float>({1, -7}));
  train::Adafactor adafactor(layer.parameters(), {.lr = 0.1});
  layer.bias.set_grad(Tensor::from<float>({30, -2}));
  adafactor.step();
  CHECK(largest_difference(layer.bias, Tensor::from<float>({0.5, -6.5})) < 1e-6);
  const TensorMap state = adafactor.state(layer);
  CHECK(state.at("weight.row_var").shape() == Shape{2, 1});
  CHECK(state.at("weight.col_var").shape() == Shape{1, 7});
  CHECK(state.at("bias.variance").to_vector() == Floats{900, 4});
}

TEST_CASE("a group may give RMSprop momentum, and a steady gradient does not spoil a centred one") {
  const Parameter plain(tensor({0})), heavy(tensor({0}));
  train::RmsProp rmsprop({{.parameters = {plain}}, {.parameters = {heavy}, .momentum = 0.5}},
                         {.lr = 1, .alpha = 0});
  const Parameter steady(here(randn({64})));
  train::RmsProp centred(std::vector{steady}, {.alpha = 0.1, .centered = true});
  const Tensor slope = here(randn({64}));
  for (int step = 0; step < 12; ++step) {
    Tape tape;
    tape.backward(sum(plain + heavy) + sum(steady * slope));
    if (step < 2) rmsprop.step();
    CHECK(!centred.step().skipped());
  }
  CHECK(cat({plain, heavy}).to_vector() == Floats{-2, -2.5});
}

TEST_CASE("the adaptive optimisers skip a step whole, and resume bit for bit") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  for (const amp::Policy& policy : {amp::Policy::fp16(), amp::Policy::bf16(amp::OptLevel::O3)}) {
    manual_seed(0);
    AdaptiveSession unbroken(policy);
    unbroken.train(4);
    const TensorMap weights = snapshot(unbroken.net.state_dict()),
                    state = snapshot(unbroken.all.state(unbroken.net));
    CHECK(unbroken.trainer.step([&] { return unbroken.net.random_loss() * NAN; }).skipped());
    CHECK(differing(weights, unbroken.net.state_dict()) +
              differing(state, unbroken.all.state(unbroken.net)) ==
          "");
    train::save_checkpoint(path, unbroken.trainer);
    unbroken.train(3);

    AdaptiveSession resumed(policy);
    train::load_checkpoint(path, resumed.trainer);
    resumed.train(3);
    CHECK(differing(unbroken.trainer.state(), resumed.trainer.state()) == "");
    for (const auto& [name, weight] : resumed.net.state_dict()) CHECK(!identical(weight, weights.at(name)));
  }
}

TEST_CASE("the adaptive optimisers and a moving average never wait for a GPU") {
  if (device() == Device::cpu) return;
  AdaptiveSession session(amp::Policy::fp16());
  train::MovingAverage average(session.net, session.all);
  const Tensor inputs = here(randn({6, 4}));
  int64_t reads = 0;
  for (int step = 0; step < 8; ++step) {
    if (step == 4) reads = device_stats(device()).host_reads;
    session.trainer.step([&] { return mean(session.net(inputs)); });
    average.update();
  }
  CHECK(device_stats(device()).host_reads == reads);
}

TEST_CASE("a checkpoint can tell Adam from AdamW") {
  const std::vector parameters{Parameter(tensor({1}))};
  CHECK(train::Adam(parameters).describe() == "adam with betas 0.9 and 0.999, eps 1e-08, decay 0");
  CHECK(train::AdamW(parameters, {.weight_decay = 0}).describe() ==
        "adamw with betas 0.9 and 0.999, eps 1e-08, decay 0");
}

TEST_CASE("impossible settings of the adaptive optimisers are refused") {
  const std::vector parameters{Parameter(tensor({1}))};
  check_error<InputError>([&] { const train::Adam adam(parameters, {.eps = 0}); }, "Adam's eps");
  check_error<InputError>([&] { const train::RmsProp rmsprop(parameters, {.alpha = 1}); }, "alpha");
  check_error<InputError>([&] { const train::Lion lion(parameters, {.beta1 = 1}); }, "beta1");
  check_error<InputError>([&] { const train::Adafactor adafactor(parameters, {.d = 0.5}); }, "d must be");
  check_error<InputError>([&] { const train::Adafactor adafactor(parameters, {.beta2_decay = 0.8}); },
                          "beta2_decay");
  check_error<InputError>(
      [&] { const train::Adafactor adafactor({{.parameters = parameters, .momentum = 0.9}}); },
      "no momentum");
}
