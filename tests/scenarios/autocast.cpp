#include <latch>
#include <thread>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("steps inside one scope never see a stale cast") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters(), {.lr = 0.25});
  const amp::Autocast autocast(Policy::bf16());
  for (const float expected : {1.0F, 0.75F, 0.5F}) {
    Tape tape;
    const Tensor output = net(1);
    CHECK(output.item() == expected);
    tape.backward(output);
    sgd.step();
  }
}

TEST_CASE("a cast made without a tape does not cut a later gradient") {
  for (const bool unrecorded_first : {true, false}) {
    OneWeight net(2);
    const amp::Autocast autocast(Policy::fp16());
    if (unrecorded_first) net(3);
    Tape tape;
    const Tensor loss = net(3);
    if (!unrecorded_first) {
      const NoGrad no_grad;
      net(3);
    }
    tape.backward(loss);
    CHECK(net.w.grad().item() == 3);
  }
}

TEST_CASE("an exception that leaves a scope ends it") {
  OneWeight net(1);
  const auto fail = [&] {
    const amp::Autocast autocast(Policy::bf16());
    select(net(1), 0, 9);
  };
  check_error(fail, "9");
  CHECK(net(1).dtype() == DType::f32);
}

TEST_CASE("threads have their own policies, and another thread can run backward") {
  std::latch both_in_scope(2);
  const auto gradient_under = [&](const Policy& policy, float& gradient) {
    OneWeight net(1);
    const amp::Autocast autocast(policy);
    both_in_scope.arrive_and_wait();
    Tape tape;
    const Tensor loss = net(257.0625F);
    std::thread([&] { tape.backward(loss); }).join();
    gradient = net.w.grad().item();
  };
  float brain = 0;
  float half = 0;
  std::thread other([&] { gradient_under(Policy::bf16(), brain); });
  gradient_under(Policy::fp16(), half);
  other.join();
  CHECK(brain == 258);
  CHECK(half == 257);
}

TEST_CASE("a thousand bf16 ones sum to a thousand, also as a bias or embedding gradient") {
  const Tensor thousand = here(ones({1000, 1}, {DType::bf16}));
  CHECK(sum(thousand).item() == 1000);
  nn::Linear layer(1, 1);
  nn::Conv2d conv(1, 1, 1);
  layer.set_device(device());
  conv.set_device(device());
  const amp::Autocast autocast(Policy::bf16());
  Tape tape;
  tape.backward(sum(layer(thousand)) + sum(conv(reshape(thousand, {10, 1, 10, 10}))));
  CHECK(layer.bias.grad().item() == 1000);
  CHECK(conv.bias.grad().item() == 1000);

  const Parameter table(here(ones({2, 1}, {DType::bf16})));
  Tape lookups;
  lookups.backward(sum(embedding(here(ones({1000}, {DType::i64})), table)));
  CHECK(table.grad().to_vector() == Floats{0, 1000});
}
