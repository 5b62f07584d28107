#include <algorithm>
#include <future>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

DType dtype_of_a_product() { return matmul(one_by_one(1), one_by_one(1)).dtype(); }

float drawn_elsewhere() {
  return std::async(std::launch::async, [] { return rand({}).item(); }).get();
}

}  // namespace

TEST_CASE("tapes may end in any order, and on another thread") {
  OneWeight net(1);
  std::vector<std::unique_ptr<Tape>> tapes(3);
  for (auto& tape : tapes) tape = std::make_unique<Tape>();
  tapes[0].reset();
  std::async(std::launch::async, [&] { tapes[2].reset(); }).get();
  tapes[1]->backward(net(3));
  CHECK(net.w.grad().item() == 3);
  tapes.clear();
  CHECK(net(2).item() == 2);
}

TEST_CASE("a new guard that is assigned over an old one is in force") {
  auto autocast = std::make_unique<amp::Autocast>(Policy::fp16());
  autocast = std::make_unique<amp::Autocast>(Policy::bf16());
  CHECK(dtype_of_a_product() == DType::bf16);
  autocast.reset();
  CHECK(dtype_of_a_product() == DType::f32);

  OneWeight net(1);
  auto evaluating = std::make_unique<nn::EvalMode>(net);
  evaluating = std::make_unique<nn::EvalMode>(net);
  CHECK_FALSE(net.is_training());
  evaluating.reset();
  CHECK(net.is_training());

  Tape tape;
  auto paused = std::make_unique<NoGrad>();
  paused = std::make_unique<NoGrad>();
  const Tensor constant = net(2);
  paused.reset();
  tape.backward(constant + net(3));
  CHECK(net.w.grad().item() == 3);
}

TEST_CASE("hooks may end in any order, and from inside themselves") {
  OneWeight net(1);
  std::array order{0, 1, 2};
  do {
    std::array<std::unique_ptr<ForwardHook>, 3> hooks;
    int calls = 0;
    for (auto& hook : hooks) hook = std::make_unique<ForwardHook>(net, [&](const OpEvent&) { ++calls; });
    for (const int ending : order) {
      hooks.at(ending).reset();
      net(1);
    }
    CHECK(calls == 2 + 1);
  } while (std::ranges::next_permutation(order).found);

  int calls = 0;
  std::unique_ptr<ForwardHook> once = std::make_unique<ForwardHook>(net, [&](const OpEvent&) {
    once.reset();
    ++calls;
  });
  net(1);
  net(1);
  CHECK(calls == 1);
}

TEST_CASE("guards, hooks and tapes may outlive their model and their trainer") {
  auto net = std::make_unique<OneWeight>(1.0F);
  const Parameter weight = net->w;
  train::Sgd sgd(net->parameters());
  auto trainer = std::make_unique<train::Trainer>(*net, sgd, Policy::bf16());
  const amp::Autocast autocast = trainer->autocast();
  const nn::EvalMode evaluating(*net);
  const BackwardHook hook(*net, [](const BackwardEvent&) { FAIL("its layer is gone"); });
  Tape tape;
  const Tensor loss = (*net)(3);
  trainer.reset();
  net.reset();
  tape.backward(loss);
  CHECK(weight.grad().item() == 3);
  CHECK(dtype_of_a_product() == DType::bf16);
}

TEST_CASE("measuring, retrying and diagnosing a step repeat its random numbers, and no other thread's") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters(), {.lr = 0});
  train::Trainer trainer(net, sgd, Policy::fp16(), {.retry_overflow = true});
  Floats own, others;
  const auto loss = [&] {
    others.push_back(drawn_elsewhere());
    own.push_back(rand({}).item());
    return net(1) * 4;
  };
  trainer.step(loss);
  trainer.diagnose(loss);
  REQUIRE(trainer.scaler().retried_steps() > 0);
  CHECK(std::ranges::count(own, own[0]) == std::ssize(own));

  trainer.measure_next_step();
  trainer.step(loss);
  others.push_back(drawn_elsewhere());
  CHECK(std::set(others.begin(), others.end()).size() == others.size());
}
