// A user of Intel's FP8 Emulation Toolkit trained LeNet under the hybrid recipe. Exempting conv1 worked, and
// exempting only fc1 crashed: a first layer has no input gradient, and the quantiser was handed that absent
// one.

#include <algorithm>
#include <set>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

/// For each layer of LeNet, whether all its outputs are values of the forward format, under one scale.
struct Representability final : Observer {
  explicit Representability(const Quantizer& forward) : quantizer(forward) {}

  void after_rounding(const RoundingEvent& event) override {
    const Tensor values = cast(event.after.values, DType::f32);
    // An output's scale has been undone in fp16, which is one more rounding.
    const double error = largest_difference(quantize(values, {.format = event.quantizer.format,
                                                              .saturate = event.quantizer.saturate,
                                                              .scaling = event.quantizer.scaling}),
                                            values);
    CHECK(error <= (event.quantizer.scaling == Scaling::none ? 0 : 0x1p-10 * amax(abs(values)).item()));
    rounded_layers.insert(event.scope->path());
  }

  void after_forward(const OpEvent& event) override {
    if (event.scope == nullptr || event.scope->path().empty()) return;
    const Tensor output = cast(event.output, DType::f32);
    if (largest_difference(quantize(output, quantizer), output) > 0x1p-10 * amax(abs(output)).item())
      unrounded_layers.insert(event.scope->path());
  }

  Quantizer quantizer;
  std::set<std::string> rounded_layers, unrounded_layers;
};

void check_exempting(const Policy& recipe, unsigned subset) {
  Policy policy = recipe;
  std::set<std::string> exempt;
  std::set<std::string> others;
  for (const char* layer : {"conv1", "conv2", "fc1", "fc2", "fc3"}) {
    (subset % 2 == 1 ? exempt : others).insert(layer);
    if (subset % 2 == 1) policy = policy.exempt(layer);
    subset /= 2;
  }
  models::LeNet net({.size = 16});
  net.set_device(device());
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, policy, {.loss_scaling = {{.initial_scale = 1024}}});
  Representability seen(recipe.recipe()->products[Site::forward_output].value());
  const ObserverGuard observing(seen);
  CHECK_FALSE(
      trainer.step([&] {
               return cross_entropy(net(here(randn({4, 3, 16, 16}))), labels({0, 3, 6, 9}));
             })
          .skipped());
  for (const Parameter& parameter : net.parameters()) CHECK(std::isfinite(norm(parameter.grad()).item()));
  CHECK(seen.rounded_layers == others);
  CHECK(std::ranges::includes(seen.unrounded_layers, exempt));
}

}  // namespace

TEST_CASE("any subset of LeNet's layers can be exempt from FP8, the first included") {
  manual_seed(0);
  for (const char* recipe : {"fp8-direct", "fp8-hybrid"}) {
    for (unsigned subset = 0; subset < 32; ++subset) check_exempting(Policy::named(recipe), subset);
  }
}

TEST_CASE("a backward hook on the first layer sees that there is no input gradient") {
  struct Regressor : nn::Module<Regressor> {
    nn::Linear& fc1 = add<nn::Linear>("fc1", 10, 20);
    nn::Linear& fc2 = add<nn::Linear>("fc2", 20, 10);
    nn::Linear& fc3 = add<nn::Linear>("fc3", 10, 1);
    Tensor forward(const Tensor& x) { return fc3(relu(fc2(relu(fc1(x))))); }
  } net;
  net.set_device(device());
  std::vector<std::string> seen;
  const auto note = [&](const BackwardEvent& event) {
    const Tensor& input_grad = event.input_grads[0];
    seen.push_back(concat(event.scope->path(), " ", event.output_grad.shape(), " ",
                          input_grad.defined() ? to_string(input_grad.shape()) : "absent"));
  };
  const BackwardHook first(net.fc1, note);
  const BackwardHook second(net.fc2, note);
  const BackwardHook third(net.fc3, note);
  train::Sgd sgd(net.parameters());
  train::Trainer(net, sgd, Policy::named("fp8-hybrid")).step([&] {
    return mse_loss(net(here(randn({4, 10}))), here(randn({4, 1})));
  });
  CHECK(join(seen, "; ") == "fc3 [4, 1] [4, 10]; fc2 [4, 10] [4, 20]; fc1 [4, 20] absent");
}
