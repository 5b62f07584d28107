#include <cmath>
#include <list>

#include "support/models.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// What the Newton-Schulz steps do to singular values, in double.
std::vector<double> flattened(std::vector<double> values, int64_t steps) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  for (double& x : values) {
    x /= std::sqrt(squares);
    for (int64_t i = 0; i < steps; ++i) x = 3.4445 * x - 4.7750 * std::pow(x, 3) + 2.0315 * std::pow(x, 5);
  }
  return values;
}

/// A 2x3 matrix with these singular values, and always the same singular vectors.
Tensor with_singular_values(const std::vector<double>& values) {
  const Tensor left = tensor({0.6F, -0.8F, 0.8F, 0.6F}, {2, 2}),
               right = tensor({1, 2, 2, 2, 1, -2}, {2, 3}) / 3;
  return matmul(left * tensor({static_cast<float>(values[0]), static_cast<float>(values[1])}), right);
}

/// Weights and gradients share their singular vectors, so the rule acts on each singular value alone.
void check_muon(const train::MuonOptions& options, bool is_tall) {
  const auto shaped = [&](const std::vector<double>& values) {
    const Tensor matrix = with_singular_values(values);
    return is_tall ? reshape(transpose(matrix, 0, 1), {3, 1, 2, 1}) : matrix;
  };
  std::vector<double> expected{3, -1}, momentum{0, 0};
  Parameter weight(shaped(expected));
  train::Muon muon(std::vector{weight}, options);
  for (const std::vector<double>& gradient : {std::vector<double>{5, 1}, {-2, 0.5}, {0.25, 4}}) {
    weight.set_grad(shaped(gradient));
    muon.step();
    std::vector<double> direction(2);
    for (size_t i = 0; i < 2; ++i) {
      momentum[i] = options.momentum * momentum[i] + gradient[i];
      direction[i] = options.nesterov ? gradient[i] + options.momentum * momentum[i] : momentum[i];
    }
    direction = flattened(direction, options.ns_steps);
    const double rescaling =
        options.renormalize ? std::sqrt(is_tall ? 3 : 2) / std::hypot(expected[0], expected[1]) : 1;
    for (size_t i = 0; i < 2; ++i) {
      expected[i] *= rescaling * (1 - options.lr * options.weight_decay);
      expected[i] -= options.lr * (is_tall ? std::sqrt(1.5) : 1) * direction[i];
    }
  }
  CHECK(largest_difference(weight, shaped(expected)) < 2e-5);
}

}  // namespace

TEST_CASE("Muon follows its update rule, for wide and tall weights") {
  for (const bool is_tall : {false, true}) {
    check_muon({.lr = 0.1}, is_tall);
    check_muon({.lr = 0.2, .momentum = 0, .nesterov = false, .ns_steps = 1}, is_tall);
    check_muon({.lr = 0.24, .momentum = 0.6, .weight_decay = 0, .ns_steps = 3, .renormalize = true}, is_tall);
  }
}

TEST_CASE("Muon moves weights of one shape together as it moves each alone, whatever their layouts") {
  const train::MuonOptions options{.lr = 0.1, .renormalize = true};
  const auto laid_out = [](const Tensor& x, const Axes& order) {
    return Parameter(ops::packed(here(x), order, DType::f32));
  };
  std::vector<Parameter> together, alone;
  for (const Axes& order : {Axes{0, 1, 2, 3}, channels_last(), Axes{3, 2, 1, 0}}) {
    const Tensor start = randn({4, 2, 3, 2});
    together.push_back(laid_out(start, order));
    alone.push_back(laid_out(start, {0, 1, 2, 3}));
  }
  train::Muon muon(together, options);
  std::list<train::Muon> muons;
  for (const Parameter& weight : alone) muons.emplace_back(std::vector{weight}, options);
  for (int step = 0; step < 2; ++step) {
    for (size_t i = 0; i < alone.size(); ++i) {
      const Tensor gradient = here(randn({4, 2, 3, 2})) * (1 + 10 * static_cast<double>(i));
      together[i].set_grad(gradient);
      alone[i].set_grad(gradient);
    }
    for (train::Muon& each : muons) each.step();
    muon.step();
  }
  for (size_t i = 0; i < alone.size(); ++i) CHECK(largest_difference(together[i], alone[i]) < 1e-5);
}

TEST_CASE("a step that Muon skips leaves no trace, and zeros stay zeros") {
  const auto after = [](const Floats& gradients, float start) {
    Parameter weight(tensor({start, 2 * start}, {1, 2}));
    train::Muon muon(std::vector{weight},
                     {.lr = 0.1, .renormalize = true, .schedule = train::Schedule::linear(4)});
    for (const float gradient : gradients) {
      weight.set_grad(tensor({gradient, gradient * gradient}, {1, 2}));
      muon.step();
    }
    return Tensor(weight);
  };
  CHECK(identical(after({NAN}, 1), tensor({1, 2}, {1, 2})));
  CHECK(identical(after({3, INFINITY, -2}, 1), after({3, -2}, 1)));
  CHECK(identical(after({0}, 0), tensor({0, 0}, {1, 2})));
}

TEST_CASE("combined optimisers keep their own rules and schedules, and count each step once") {
  Parameter first(tensor({0})), second(tensor({0}));
  const train::Sgd falling(std::vector{first}, {.lr = 1, .schedule = train::Schedule::linear(2)});
  const train::Sgd rising(std::vector{second}, {.lr = 4, .schedule = train::Schedule::constant(4)});
  train::Combined both({&falling, &rising});
  for (const float gradient : {1.0F, NAN, 1.0F, 1.0F}) {
    first.set_grad(tensor({1}));
    second.set_grad(tensor({gradient}));
    both.step();
  }
  CHECK(both.updates() == 3);
  CHECK(first.item() == -1.5);
  CHECK(second.item() == -6);
  CHECK(both.lr(0) == 0);
  CHECK(both.lr(1) == 4);
  check_error([&] { const train::Combined twice({&falling, &falling}); }, "is in two groups");
  check_error([&] { const train::Combined late({&both}); }, "must not have taken a step");
  check_error([&] { const train::Muon muon(std::vector{first}); }, "needs matrices or filters");
}
