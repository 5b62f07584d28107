#include <future>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("another thread can enter a context, with its tape, policy, layer and hooks") {
  Lambda layer;
  const Parameter w(one_by_one(3));
  int products = 0;
  const ForwardHook hook(layer, [&](const OpEvent& event) {
    products += event.output.dtype() == DType::bf16 && event.op.name() == "linear" ? 1 : 0;
  });
  const amp::Autocast autocast(amp::Policy::bf16());
  Tape tape;
  tape.backward(layer([&] {
    const auto branch = [&, context = Context::current()] {
      const ContextGuard entered(context);
      Tensor total = one_by_one(0);
      for (int i = 0; i < 200; ++i) total = total + linear(one_by_one(2), w);
      return total;
    };
    auto first = std::async(std::launch::async, branch), second = std::async(std::launch::async, branch);
    const Tensor own = branch();
    return own + first.get() + second.get();
  }));
  CHECK(products == 600);
  CHECK(w.grad().item() == 1200);
}

TEST_CASE("a context hides the guards around it, and holds none that has ended") {
  const auto dtype_under = [](const Context& context) {
    const ContextGuard entered(context);
    return linear(one_by_one(1), one_by_one(1)).dtype();
  };
  const Context plain = Context::current();
  std::optional<amp::Autocast> autocast(amp::Policy::fp16());
  const Context narrow = Context::current();
  CHECK(dtype_under(plain) == DType::f32);
  CHECK(dtype_under(narrow) == DType::f16);
  CHECK(linear(one_by_one(1), one_by_one(1)).dtype() == DType::f16);
  autocast.reset();
  CHECK(dtype_under(narrow) == DType::f32);
}
