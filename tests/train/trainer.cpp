#include "support/session.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

TEST_CASE("a step that overflows or throws changes no weight, moment or buffer") {
  struct Counting : nn::Module<Counting> {
    OneWeight& inner = add<OneWeight>("inner", 1.0F);
    Tensor& calls = add_buffer("calls", here(zeros({})));
    Tensor forward(float x) {
      calls = calls + 1;
      return inner(x);
    }
  } net;
  train::AdamW adamw(net.parameters());
  train::Trainer trainer(net, adamw, Policy::fp16(), {.loss_scaling = {{.initial_scale = 4}}});
  trainer.step([&] { return net(1.0F); });
  CHECK(net.calls.item() == 1);
  const TensorMap before = snapshot(trainer.state());

  check_error([&] { trainer.step([&] { return select(net(1.0F), 0, 7); }); }, "7");
  CHECK(differing(before, trainer.state()) == "");
  CHECK(trainer.step([&] { return net(70'000.0F); }).skipped());
  CHECK(differing(before, trainer.state()) == "scaler.counters, scaler.scale");
}

TEST_CASE("the optimiser's pass keeps the working copies current") {
  Session session(Policy::bf16(OptLevel::O2));
  session.train(1);
  const Parameter& weight = session.net.head.weight;
  const Tensor copy = weight.current_working_copy();
  session.train(2);
  CHECK(weight.current_working_copy().is(copy));
  CHECK(identical(copy, cast(weight, DType::bf16)));
}

TEST_CASE("after the first steps, no tensor's memory comes from the system") {
  // With more threads, how much scratch memory is live at once depends on their timing.
  const ThreadCount serial(1);
  for (const Policy& policy : every_level()) {
    models::LeNet net;
    net.set_device(device());
    train::Sgd sgd(net.parameters(), {.momentum = 0.9});
    train::Trainer trainer(net, sgd, policy);
    const auto allocations_after = [&](int steps) {
      for (int i = 0; i < steps; ++i)
        trainer.step([&] {
          return cross_entropy(net(here(randn({4, 3, 32, 32}))), here(randint(0, 10, {4})));
        });
      return memory_stats(device()).system_allocations;
    };
    const int64_t warm = allocations_after(3);
    CHECK(allocations_after(5) == warm);
  }
}

TEST_CASE("live bytes are flat over 10,000 steps" * doctest::test_suite("long")) {
  for (const Policy& policy : {Policy::fp16(OptLevel::O2), Policy::named("fp8-delayed")}) {
    Session session(policy);
    session.train(100);
    const MemoryStats early = memory_stats(device());
    for (int round = 0; round < 10; ++round) {
      session.train(1000);
      const MemoryStats now = memory_stats(device());
      CHECK(now.live_bytes == early.live_bytes);
      CHECK(now.cached_bytes == early.cached_bytes);
    }
  }
}
