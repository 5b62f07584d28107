#include <latch>
#include <thread>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("class weights work under autocast, and the loss is fp32") {
  manual_seed(0);
  nn::Linear layer(5, 5);
  layer.set_device(device());
  const Tensor x = here(randn({10, 5}));
  const Tensor targets = here(randint(0, 5, {10}));
  for (const Tensor& weight : {Tensor(), here(rand({5})) + 0.5}) {
    const float exact = cross_entropy(layer(x), targets, {.weight = weight}).item();
    for (const Policy& policy : {Policy::bf16(), Policy::fp16(), Policy::bf16(amp::OptLevel::O2)}) {
      Tensor loss;
      {
        const amp::Autocast autocast(policy);
        const Tensor logits = layer(x);
        CHECK(logits.dtype() == policy.dtype());
        CHECK(cross_entropy(cast(x, DType::bf16), targets, {.weight = weight}).dtype() == DType::f32);
        loss = cross_entropy(logits, targets, {.weight = weight});
      }
      CHECK(loss.dtype() == DType::f32);
      CHECK(loss.item() == doctest::Approx(exact).epsilon(0x1p-8));
    }
    const Tensor outside = cross_entropy(cast(x, DType::bf16), targets, {.weight = weight});
    CHECK(outside.dtype() == (weight.defined() ? DType::f32 : DType::bf16));
  }
}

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

TEST_CASE("a thousand bf16 ones sum to a thousand, also as a bias gradient") {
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
}
