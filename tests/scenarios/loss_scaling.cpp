#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

/// One weight under SGD, whose gradient in a step is that step's input.
struct Descent {
  Descent(const Policy& policy, const train::TrainerOptions& options,
          const train::SgdOptions& rule = {.lr = 0.25})
      : sgd(net.parameters(), rule), trainer(net, sgd, policy, options) {}

  train::StepResult step(float x) {
    return trainer.step([&] { return net(x); });
  }
  void repeat(float x, int steps) {
    for (int i = 0; i < steps; ++i) step(x);
  }

  OneWeight net{1};
  train::Sgd sgd;
  train::Trainer trainer;
};

train::TrainerOptions scaled_from(double scale) { return {.loss_scaling = {{.initial_scale = scale}}}; }

}  // namespace

TEST_CASE("a loss that is always NaN stops at the scale's floor, and says why") {
  Descent descent(Policy::fp16(), {});
  check_error<DivergenceError>([&] { descent.repeat(NAN, 100); }, "scaling cannot cure a forward NaN");
  CHECK(descent.trainer.scaler().scale() == 1);
  CHECK(descent.net.w.item() == 1);
}

TEST_CASE("zero gradients leave the scale at its ceiling, and training then goes on") {
  Descent descent(Policy::fp16(), {.loss_scaling = {{.growth_interval = 1}}});
  for (int i = 0; i < 200; ++i) descent.trainer.step([&] { return sum(descent.net(1)) * 0; });
  CHECK(descent.trainer.scaler().scale() == 0x1p24);
  descent.repeat(1, 10);
  CHECK(descent.net.w.item() == 0.75);
}

TEST_CASE("inspecting gradients twice does not unscale them twice") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters(), {.lr = 0.25});
  amp::LossScaler scaler({.initial_scale = 1024}, device());
  Tape tape;
  scaler.backward(tape, net(2));
  CHECK(net.w.grad().item() == 2);
  CHECK(net.w.grad().item() == 2);
  sgd.step(scaler);
  CHECK(net.w.item() == 0.5);
}

TEST_CASE("micro-batches are averaged, and an overflow in either discards both") {
  Descent descent(Policy::fp16(), scaled_from(8));
  const auto step = [&](const Floats& inputs) {
    return descent.trainer.step({1, 1}, [&](size_t i) { return descent.net(inputs[i]); });
  };
  CHECK(step({1, 3}).grad_norm() == 2);
  CHECK(step({70'000, 3}).skipped());
  CHECK(step({1, 70'000}).skipped());
  CHECK(descent.net.w.item() == 0.5);
}

TEST_CASE("uneven micro-batches count by their sizes") {
  Descent descent(Policy::fp16(), scaled_from(8));
  const auto step = descent.trainer.step({1, 3}, [&](size_t i) { return descent.net(i == 0 ? 4 : 0); });
  CHECK(step.loss() == 1);
  CHECK(descent.net.w.grad().item() == 1);
}

TEST_CASE("clipping sees the true gradients") {
  const Parameter w(here(zeros({2})));
  train::Sgd sgd(std::vector{w}, {.lr = 1});
  amp::LossScaler scaler({.initial_scale = 1024}, device());
  Tape tape;
  scaler.backward(tape, sum(w * tensor({3, 4})));
  CHECK(sgd.step(scaler, {.max_grad_norm = 1}).grad_norm() == 5);
  CHECK(largest_difference(w, tensor({-0.6F, -0.8F})) < 1e-6);
}

TEST_CASE("skipped steps do not move the schedule") {
  Descent descent(Policy::fp16(), scaled_from(8), {.lr = 0.1, .schedule = train::Schedule({1, 2, 3})});
  descent.repeat(INFINITY, 2);
  descent.step(1);
  CHECK(descent.net.w.item() == doctest::Approx(0.9));
}

TEST_CASE("without a scaler an infinite gradient is still skipped, and a streak ends the run") {
  for (const Policy& policy : {Policy::fp32(), Policy::bf16()}) {
    Descent descent(policy, {});
    const auto infinite_slope = [&] {
      return descent.trainer.step([&] { return sqrt(descent.net(1) - 1); });
    };
    CHECK(infinite_slope().skipped());
    CHECK(descent.trainer.scaler().skipped_steps() == 1);
    const auto streak = [&] {
      for (int i = 0; i < 100; ++i) infinite_slope();
    };
    check_error<DivergenceError>(streak, "the gradients are not finite");
    CHECK(descent.net.w.item() == 1);
  }
}

TEST_CASE("a batch whose targets are all ignored has loss 0, and causes no back-off") {
  SmallNet net;
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, Policy::fp16());
  const auto step = trainer.step([&] {
    return cross_entropy(net(here(ones({4, 4}))), here(full({4}, -100, {DType::i64})));
  });
  CHECK(step.loss() == 0);
  CHECK(step.grad_norm() == 0);
  CHECK(trainer.scaler().scale() == 0x1p16);
}

TEST_CASE("updates too small for bf16 build up in the master weight") {
  Descent descent(Policy::bf16(amp::OptLevel::O2), {}, {.lr = 0.001});
  descent.repeat(1, 100);
  CHECK(descent.net.w.item() == doctest::Approx(0.9));
  CHECK(descent.net.w.working_copy(DType::bf16).item() == 0.8984375);

  Descent without_master(Policy::bf16(amp::OptLevel::O3), {}, {.lr = 0.001});
  without_master.repeat(1, 100);
  CHECK(without_master.net.w.item() == 1);
}

TEST_CASE("an activation of 70000 in fp16 leaves batch norm's statistics as they were") {
  nn::Sequential net;
  net.append<nn::BatchNorm>(1);
  net.append<nn::Linear>(1, 1).weight.assign(Tensor::from<float>({70000}, {1, 1}));
  net.append<nn::BatchNorm>(1);
  net.set_device(device());
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, amp::Policy::fp16());
  const TensorMap before = snapshot(net.state_dict());
  CHECK(trainer.step([&] { return sum(net(tensor({1, 5}, {2, 1}))); }).skipped());
  CHECK(differing(before, net.state_dict()) == "");
}
