#include <cmath>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// The papers' update rules for one weight, in double.
struct ReferenceWeight {
  double value, first = 0, second = 0;

  void update(const train::SgdOptions& options, double gradient, int /*step*/) {
    gradient += options.weight_decay * value;
    first = options.momentum * first + gradient;
    value -= options.lr * (options.nesterov ? gradient + options.momentum * first : first);
  }

  void update(const train::AdamWOptions& options, double gradient, int step) {
    first = options.beta1 * first + (1 - options.beta1) * gradient;
    second = options.beta2 * second + (1 - options.beta2) * gradient * gradient;
    const double deviation = std::sqrt(second / (1 - std::pow(options.beta2, step)));
    const double direction = first / (1 - std::pow(options.beta1, step)) / (deviation + options.eps);
    value -= options.lr * (direction + options.weight_decay * value);
  }
};

template <class Optimizer, class Options>
void check_against_reference(const Options& options) {
  manual_seed(0);
  // The weight and its gradients lie differently in memory, and span several tiles.
  Parameter weight(transpose(here(randn({67, 131})), 0, 1));
  Optimizer optimizer(std::vector{weight}, options);
  std::vector<ReferenceWeight> reference;
  for (const float value : weight.to_vector()) reference.push_back({value});
  for (int step = 1; step <= 5; ++step) {
    const Tensor slope = here(randn(weight.shape()));
    Tape tape;
    tape.backward(sum(weight * slope));
    optimizer.step();
    const Floats gradients = slope.to_vector();
    for (size_t i = 0; i < reference.size(); ++i) reference[i].update(options, gradients[i], step);
  }
  Floats expected;
  for (const ReferenceWeight& each : reference) expected.push_back(static_cast<float>(each.value));
  CHECK(largest_difference(weight, tensor(expected, weight.shape())) < 3e-6);
}

void step_with_unit_gradients(train::Optimizer& optimizer, std::vector<Parameter> parameters) {
  for (Parameter& parameter : parameters) parameter.set_grad(here(ones(parameter.shape())));
  optimizer.step();
}

}  // namespace

TEST_CASE("SGD follows its update rule") {
  for (const train::SgdOptions& options : {train::SgdOptions{.lr = 0.1},
                                           {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01},
                                           {.lr = 0.1, .momentum = 0.8, .nesterov = true}}) {
    check_against_reference<train::Sgd>(options);
  }
}

TEST_CASE("AdamW follows its update rule") {
  check_against_reference<train::AdamW>(train::AdamWOptions{});
  check_against_reference<train::AdamW>(
      train::AdamWOptions{.lr = 0.1, .beta1 = 0.5, .beta2 = 0.98, .eps = 0.01, .weight_decay = 0.2});
}

TEST_CASE("groups have their own settings, under one schedule") {
  const Parameter plain(tensor({8}));
  const Parameter special(tensor({8}));
  train::Sgd sgd({{.parameters = {plain}}, {.parameters = {special}, .lr = 2, .weight_decay = 0.25}},
                 {.lr = 1, .schedule = train::Schedule({0.5, 0.25})});
  step_with_unit_gradients(sgd, {plain, special});
  CHECK(plain.item() == 7.5);
  CHECK(special.item() == 5);
  CHECK(sgd.lr(1) == 0.5);
  sgd.set_lr(4);
  step_with_unit_gradients(sgd, {plain});
  CHECK(plain.item() == 6.5);
}

TEST_CASE("a step spends its gradients") {
  const Parameter w(tensor({1}));
  train::Sgd sgd(std::vector{w}, {.lr = 0.25});
  for (const float expected : {0.5F, 0.0F}) {
    Tape tape;
    tape.backward(w * 2);
    sgd.step();
    CHECK(w.item() == expected);
  }
  check_error([&] { sgd.step(); }, "no parameter has a new gradient");
}

TEST_CASE("two optimisers update together or not at all") {
  const Parameter a(tensor({1}));
  const Parameter b(tensor({1}));
  train::Sgd first(std::vector{a}, {.lr = 0.5});
  train::Sgd second(std::vector{b}, {.lr = 0.25});
  amp::LossScaler scaler({}, device());
  const auto step = [&](double slope_of_b) {
    Tape tape;
    scaler.backward(tape, a + b * slope_of_b);
    train::step({&first, &second}, scaler);
    return Floats{a.item(), b.item()};
  };
  CHECK(step(1e38) == Floats{1, 1});
  CHECK(step(1) == Floats{0.5, 0.75});
}

TEST_CASE("impossible optimiser settings are refused") {
  const std::vector parameters{Parameter(tensor({1}))};
  check_error<InputError>([&] { const train::Sgd sgd(parameters, {.lr = NAN}); }, "learning rate");
  check_error<InputError>([&] { const train::Sgd sgd(parameters, {.momentum = 1}); }, "momentum");
  check_error<InputError>([&] { const train::AdamW adamw(parameters, {.eps = 0}); }, "eps");
  check_error([&] { const train::Sgd sgd(std::vector<train::ParameterGroup>(2, {parameters})); },
              "in two groups");
}

TEST_CASE("schedules have their shapes") {
  using train::Schedule;
  CHECK(Schedule::linear(6, 2).factors() == Floats{0.5, 1, 1, 0.75, 0.5, 0.25, 0});
  CHECK(Schedule::cosine(3).factors() == Floats{1, 0.75, 0.25, 0});
  CHECK(Schedule::constant(4).factors() == Floats{0.25, 0.5, 0.75, 1, 1});
  CHECK(Schedule::multi_step({1, 3}, 0.5).factors() == Floats{1, 0.5, 0.5, 0.25});
  check_error<InputError>([] { Schedule::linear(5, 6); }, "does not fit");
  check_error<InputError>([] { Schedule::cosine(int64_t{1} << 40); }, "a schedule covers");
}
