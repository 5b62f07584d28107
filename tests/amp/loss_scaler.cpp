#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("the scale halves on overflow and doubles after a run of clean steps") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, amp::Policy::fp32(),
                         {.loss_scaling = {{.initial_scale = 8, .growth_interval = 2}}});
  Floats scales;
  for (const float x : {1.0F, INFINITY, 1.0F, 1.0F, 1.0F, 1.0F}) {
    trainer.step([&] { return net(x); });
    scales.push_back(trainer.scaler().scale());
  }
  CHECK(scales == Floats{8, 4, 4, 8, 8, 16});
  CHECK(trainer.scaler().skipped_steps() == 1);
}

TEST_CASE("scaling saves a gradient that fp16 would flush to zero") {
  const auto gradient = [](const train::TrainerOptions& options) {
    OneWeight net(1);
    train::Sgd sgd(net.parameters());
    train::Trainer(net, sgd, amp::Policy::fp16(), options).step([&] { return sum(net(1)) * 0x1p-30; });
    return net.w.grad().item();
  };
  CHECK(gradient({}) == 0x1p-30F);
  CHECK(gradient({.loss_scaling = amp::LossScaling::none()}) == 0);
}

TEST_CASE("only policies with fp16 and master weights scale by default") {
  CHECK(amp::Policy::fp16(amp::OptLevel::O2).needs_loss_scaling());
  CHECK(amp::Policy::bf16().with_layers("head", DType::f16).needs_loss_scaling());
  CHECK_FALSE(amp::Policy::bf16().needs_loss_scaling());
  CHECK_FALSE(amp::Policy::fp16(amp::OptLevel::O3).needs_loss_scaling());
}

TEST_CASE("a scaler used in a wrong order is an error, and moves no weight") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters());
  amp::LossScaler scaler({}, device());
  Tape tape;
  SUBCASE("left out of the step") {
    scaler.backward(tape, net(1));
    check_error([&] { sgd.step(); }, "call step(scaler)");
  }
  SUBCASE("left out of backward") {
    tape.backward(net(1));
    check_error([&] { sgd.step(scaler); }, "call scaler.backward(tape, loss)");
  }
  CHECK(net.w.item() == 1);
}

TEST_CASE("impossible scaling is refused") {
  const auto refuses = [](const amp::LossScaling& scaling, const std::string& message) {
    check_error<InputError>([&] { const amp::LossScaler scaler(scaling); }, message);
  };
  refuses(amp::LossScaling::fixed(0), "from 2^-64 to 2^64");
  refuses({.initial_scale = 0.5}, "outside its bounds");
  refuses({.backoff_factor = 1}, "back-off factor");
  refuses({.growth_interval = 0}, "growth interval");
}
