#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("no recipe hides an overflow: the step is skipped, and the amax history is unchanged") {
  for (const Policy& policy : every_recipe()) {
    nn::Linear layer(2, 3, {.bias = false});
    layer.set_device(device());
    train::Sgd sgd(layer.parameters());
    train::Trainer trainer(layer, sgd, policy, {.loss_scaling = amp::LossScaling::none()});
    // The loss stays finite, so only the gradient can tell.
    const auto step_with = [&](float middle_slope) {
      return trainer.step([&] {
        const Tensor y = cast(layer(tensor({1, 2})), DType::f32);
        return sum(where(tensor({0, 0, 0}) == 1, y * tensor({1, middle_slope, 2}), y));
      });
    };
    INFO(policy.precision());
    CHECK_FALSE(step_with(1).skipped());
    const TensorMap before = snapshot(trainer.state());
    CHECK(step_with(NAN).skipped());
    CHECK(step_with(INFINITY).skipped());
    CHECK(differing(before, trainer.state()) == "scaler.counters");
  }
}

TEST_CASE("FP8 takes batch 4 and widths of 120, 84 and 10, and any padding is invisible") {
  manual_seed(0);
  nn::Linear fc2(120, 84, {.activation = Activation::relu});
  nn::Linear fc3(84, 10);
  fc2.set_device(device());
  fc3.set_device(device());
  const Tensor x = here(randn({4, 120}));
  const auto run = [&](const Policy& policy) {
    const amp::Autocast autocast(policy);
    return cast(fc3(fc2(x)), DType::f32);
  };
  const Tensor exact = run(Policy::fp32());
  const Tensor emulated = run(Policy::named("fp8").with_emulation(true));
  CHECK(emulated.shape() == Shape{4, 10});
  CHECK(norm(emulated - exact).item() < 0.1 * norm(exact).item());
  CHECK(norm(run(Policy::named("fp8")) - emulated).item() < 0.02 * norm(exact).item());
}
