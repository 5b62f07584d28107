#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// How many gradients of the whole sequence's size a backward pass makes.
struct WholeGradients final : Observer {
  explicit WholeGradients(int64_t elements) : whole(elements) {}

  void after_backward(const BackwardEvent& event) override {
    for (const Tensor& gradient : event.input_grads)
      count += gradient.defined() && gradient.numel() == whole ? 1 : 0;
  }

  int64_t whole;
  int count = 0;
  ObserverGuard guard{*this};
};

}  // namespace

TEST_CASE("the gradient of a slice is added where it belongs, and never padded to the whole") {
  const Parameter sequence(ones({2, 50}));
  const WholeGradients seen(100);
  Tape tape;
  Tensor total = sum(slice(sequence, 1, 0, 50, 2));
  for (const Tensor& step : unbind(sequence, 1)) total = total + sum(step);
  tape.backward(total);
  CHECK(seen.count == 0);
  CHECK(slice(select(sequence.grad(), 0, 1), 0, 0, 4).to_vector() == Floats{2, 1, 2, 1});
}

TEST_CASE("a recorded gradient of many slices keeps one whole, and not one for each") {
  const Parameter sequence(ones({200, 256}));
  const Tape tape;
  Tensor total = tensor({0});
  for (const Tensor& step : unbind(sequence)) total = total + sum(step * step);
  reset_peak_memory(device());
  const int64_t before = memory_stats().live_bytes;
  CHECK(identical(grad(total, sequence), full({200, 256}, 2)));
  CHECK(memory_stats().peak_bytes - before < 8 * sequence.numel() * 4);
}

TEST_CASE("adding in place spares a gradient that other inputs share") {
  const Parameter a(ones({4})), b(ones({4}));
  const Tensor seed = ones({4});
  Tape tape;
  const Tensor head = sum(slice(a, 0, 0, 2));
  tape.backward(head + a + b, seed);
  CHECK(a.grad().to_vector() == Floats{5, 5, 1, 1});
  CHECK(identical(b.grad(), ones({4})));
  CHECK(identical(seed, ones({4})));
}

TEST_CASE("a hook sees the gradient of a slice's whole input") {
  Lambda layer;
  const Parameter w(ones({3}));
  Floats seen;
  const BackwardHook hook(layer,
                          [&](const BackwardEvent& event) { seen = event.input_grads[0].to_vector(); });
  Tape tape;
  tape.backward(layer([&] { return slice(w, 0, 1, 2); }));
  CHECK(seen == Floats{0, 1, 0});
}
