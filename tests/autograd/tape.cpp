#include "support/checks.h"

#include "mantissa/ops/creation.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("gradients add up over uses and over backward passes") {
  Parameter w(tensor({3}));
  for (const float expected : {7.0F, 14.0F}) {
    Tape tape;
    tape.backward(w * w + w);
    CHECK(w.grad().item() == expected);
  }
  w.zero_grad();
  CHECK_FALSE(w.grad().defined());
}

TEST_CASE("no gradient flows through NoGrad, detach() or a frozen parameter") {
  const Parameter w(tensor({3}));
  Parameter frozen(tensor({5}));
  frozen.set_requires_grad(false);
  Tape tape;
  const Tensor paused = [&] {
    const NoGrad no_grad;
    return w * w;
  }();
  tape.backward(w * frozen + paused + w.detach());
  CHECK(w.grad().item() == 5);
  CHECK_FALSE(frozen.grad().defined());
}

TEST_CASE("two parameters never share one gradient's storage") {
  const Parameter a(zeros({4}));
  const Parameter b(zeros({4}));
  Tape tape;
  tape.backward(sum(a + b));
  CHECK_FALSE(a.grad().shares_storage_with(b.grad()));
  CHECK(a.grad().strides() == Strides{1});
}

TEST_CASE("backward frees what the tape saved") {
  const Parameter w(ones({1000}));
  const int64_t before = memory_stats().live_bytes;
  Tape tape;
  const Tensor loss = sum(exp(exp(exp(w * 0.01))));
  CHECK(memory_stats().live_bytes - before >= 3 * 4000);
  tape.backward(loss);
  CHECK(memory_stats().live_bytes - before < 2 * 4000);
}

TEST_CASE("a tape used in a wrong order is an error, and changes no gradient") {
  Parameter w(tensor({1, 2}));
  const Tensor early = sum(w);
  Tape tape;
  SUBCASE("made after the forward pass") {
    check_error([&] { tape.backward(early); }, "make the Tape before the forward pass");
  }
  SUBCASE("given a loss of several elements") {
    check_error([&] { tape.backward(w * 2); }, "[2]");
  }
  SUBCASE("used twice") {
    const Tensor loss = sum(w);
    tape.backward(loss);
    w.zero_grad();
    check_error([&] { tape.backward(loss); }, "this tape has been used");
  }
  SUBCASE("mixed with another") {
    const Tensor outer = w * 2;
    const Tape inner;
    check_error([&] { sum(outer); }, "recorded on another tape");
  }
  SUBCASE("after a saved tensor was written to") {
    Tensor x = tensor({3, 4});
    const Tensor loss = sum(w * x) + sum(w);
    *x.mutable_data<float>() = 0;
    check_error([&] { tape.backward(loss); },
                "mul: a tensor of shape [2] that backward needs was written to");
  }
  SUBCASE("after a result was written to") {
    Tensor y = w + 1;
    *y.mutable_data<float>() = 0;
    check_error([&] { sum(y); }, "the result of add was written to");
  }
  CHECK_FALSE(w.grad().defined());
}
