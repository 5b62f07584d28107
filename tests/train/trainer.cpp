#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

struct Session {
  explicit Session(const Policy& policy) : trainer(net, adamw, policy) {}

  void train(int steps) {
    for (int i = 0; i < steps; ++i) trainer.step([&] { return net.random_loss(); });
  }

  SmallNet net;
  train::AdamW adamw{net.parameters(), {.lr = 0.01, .schedule = train::Schedule::cosine(20, 2)}};
  train::Trainer trainer;
};

std::vector<Policy> every_level() {
  return {Policy::fp32(),
          Policy::bf16(),
          Policy::fp16(),
          Policy::fp16(OptLevel::O2),
          Policy::bf16(OptLevel::O3),
          Policy::named("fp8-delayed"),
          Policy::named("nvfp4"),
          Policy::named("fp8-hybrid")};
}

}  // namespace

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

TEST_CASE("a checkpoint resumes bit for bit") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  for (const Policy& policy : every_level()) {
    Session unbroken(policy);
    unbroken.train(7);
    train::save_checkpoint(path, unbroken.trainer);
    unbroken.train(7);

    Session resumed(policy);
    resumed.train(1);
    train::load_checkpoint(path, resumed.trainer);
    resumed.train(7);
    CHECK(differing(unbroken.trainer.state(), resumed.trainer.state()) == "");
  }
}

TEST_CASE("a checkpoint that does not belong is refused, and changes nothing") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  Session session(Policy::bf16());
  const TensorMap before = snapshot(session.trainer.state());
  const auto refuses = [&](const std::string& message) {
    check_error<InputError>(
        [&] {
          train::load_checkpoint(path, session.trainer, {{"batch", "4"}});
        },
        message);
  };
  train::save_checkpoint(path, Session(Policy::bf16()).trainer, {{"batch", "8"}});
  refuses("batch was '8' and is now '4'");
  train::save_checkpoint(path, Session(Policy::fp16()).trainer);
  refuses("policy was");
  nn::save_weights(SmallNet(), path);
  refuses("it is not a checkpoint");
  nn::save_safetensors(path, {.metadata = {{"mantissa_checkpoint", "2"}}});
  refuses("needs a newer mantissa");
  CHECK(differing(before, session.trainer.state()) == "");
}
