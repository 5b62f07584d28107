#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

Policy delayed() { return Policy::named("fp8-delayed"); }

struct TwoLayers : nn::Module<TwoLayers> {
  TwoLayers(float first, float second) {
    fc1.weight.assign(full({1, 16}, first));
    fc2.weight.assign(full({1, 1}, second));
    set_device(device());
  }
  Tensor forward(float x) { return fc2(fc1(here(full({1, 16}, x)))); }

  nn::Linear& fc1 = add<nn::Linear>("fc1", 16, 1, nn::Linear::Options{.bias = false});
  nn::Linear& fc2 = add<nn::Linear>("fc2", 1, 1, nn::Linear::Options{.bias = false});
};

/// Steps that move no weight.
struct DelayedTraining {
  DelayedTraining(float first, float second) : net(first, second) {}
  float step(float x) {
    return trainer.step([&] { return net(x); }).loss();
  }
  float evaluate(float x) {
    const amp::Autocast autocast = trainer.autocast();
    return net(x).item();
  }

  TwoLayers net;
  train::Sgd sgd{net.parameters(), {.lr = 0}};
  train::Trainer trainer{net, sgd, delayed()};
};

}  // namespace

TEST_CASE("delayed scaling scales a frozen first layer, from the first step on") {
  DelayedTraining training(0x1p-11, 1);
  training.net.fc1.set_requires_grad(false);
  for (int step = 0; step < 3; ++step) CHECK(training.step(128) == 1);
  CHECK(training.trainer.state().contains("rounding.amax.fc1.linear0.1"));
}

TEST_CASE("delayed scaling needs no training before an evaluation, and counts what saturates in one") {
  DelayedTraining training(1.0 / 16, 1);
  CHECK(training.evaluate(2000) == 2000);
  CHECK(training.trainer.rounding_state()->saturations() == 0);
  training.step(1);
  CHECK(training.evaluate(2000) == 1);
  CHECK(training.trainer.rounding_state()->saturations() == 16);
}

TEST_CASE("a teacher never takes the scales of a student with the same layer names") {
  OneWeight teacher(4), student(0x1p-7);
  teacher.set_requires_grad(false);
  const auto loss = [&] {
    const Tensor target = teacher(1);
    CHECK(target.item() == 4);
    const Tensor output = student(1);
    CHECK(output.item() == 0x1p-7);
    return output - target;
  };
  train::Sgd sgd(student.parameters(), {.lr = 0});
  train::Trainer trainer(student, sgd, delayed());
  const amp::ResolvedPolicy for_any_model(delayed());
  for (int step = 0; step < 3; ++step) trainer.step(loss);
  for (int step = 0; step < 3; ++step) {
    Tape tape;
    const amp::Autocast autocast(for_any_model);
    tape.backward(loss());
    sgd.step();
  }
}

TEST_CASE("histories do not outlive the weights that they describe") {
  const TemporaryFolder folder;
  const auto checkpoint = folder.path() / "checkpoint.safetensors";
  const TwoLayers large(4, 8);
  const std::vector<std::function<void(DelayedTraining&)>> replacements{
      [&](DelayedTraining& training) { training.net.load_state_dict(large.state_dict()); },
      [&](DelayedTraining& training) { training.net.share_parameters(large); },
      [&](DelayedTraining& training) {
        train::save_checkpoint(checkpoint, training.trainer);
        train::load_checkpoint(checkpoint, training.trainer);
        training.net.load_state_dict(large.state_dict());
      },
      [&](DelayedTraining& training) {
        training.net.load_state_dict(large.state_dict());
        train::save_checkpoint(checkpoint, training.trainer);
        train::load_checkpoint(checkpoint, training.trainer);
      }};
  for (const auto& replace : replacements) {
    DelayedTraining training(0x1p-8, 0x1p-8);
    training.step(1);
    replace(training);
    CHECK(training.evaluate(1) == 16 * 4 * 8);
  }
}

TEST_CASE("loading a trainer's whole state keeps its histories") {
  DelayedTraining training(1.0 / 16, 1);
  training.step(1);
  const TensorMap saved = snapshot(training.trainer.state());
  training.step(4);
  nn::load_state(training.trainer.state(), saved);
  CHECK(training.evaluate(4) == 1);
}

TEST_CASE("a branch that brings another weight to the same place brings its own scale") {
  const Parameter small(one_by_one(0x1p-7)), large(one_by_one(4)), both(stack({small, large}));
  const Parameter next(one_by_one(1));
  const std::vector<std::function<Tensor(bool)>> choices{
      [&](bool is_large) -> Tensor { return is_large ? large : small; },
      [&](bool is_large) { return select(both, 0, is_large ? 1 : 0); }};
  const auto check_steps = [&](const std::function<Tensor(bool)>& loss) {
    Lambda net;
    train::Sgd sgd({small, large, both, next}, {.lr = 0});
    train::Trainer trainer(net, sgd, delayed());
    for (const bool is_large : {false, true})
      CHECK(trainer.step([&] { return net([&] { return loss(is_large); }); }).loss() ==
            (is_large ? 4 : 0x1p-7));
  };
  for (const auto& choose : choices) {
    check_steps([&](bool is_large) { return linear(linear(one_by_one(1), choose(is_large)), next); });
    check_steps([&](bool is_large) { return matmul(one_by_one(1), choose(is_large) * 1); });
    check_steps([&](bool is_large) { return linear(one_by_one(1), choose(is_large).detach()) * next; });
  }
}

TEST_CASE("a pass that no step uses leaves nothing in a history") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters(), {.lr = 0});
  const amp::ResolvedPolicy policy(delayed());
  const amp::Autocast autocast(policy);
  for (const float x : {1e6F, 1.0F}) {
    Tape tape;
    tape.backward(net(x));
    x > 1 ? sgd.zero_grad() : static_cast<void>(sgd.step());
  }
  CHECK(net(2).item() == 1);
}
