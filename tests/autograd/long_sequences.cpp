// Attention and the linear loss at sizes that span several tiles and blocks, which the op table's do not.

#include <random>

#include "support/models.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/core/allocator.h"

using namespace mantissa;
using namespace mantissa::test;

namespace long_sequences {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

struct AsBodies final : Observer {
  bool looks_inside(const OpDef& /*op*/) const override { return true; }
  ObserverGuard guard{*this};
};

/// The output, and the gradient of each input.
Tensors both_passes(const Function& function, const Tensors& inputs) {
  manual_seed(5);
  const std::vector<Parameter> parameters(inputs.begin(), inputs.end());
  Tape tape;
  Tensors results{function({parameters.begin(), parameters.end()})};
  tape.backward(results[0], randn(results[0].shape()));
  for (const Parameter& parameter : parameters) results.push_back(parameter.grad());
  return results;
}

void check_against_body(const Function& function, const Tensors& inputs, double tolerance = 2e-5) {
  const Tensors fused = both_passes(function, inputs);
  const AsBodies unfused;
  const Tensors plain = both_passes(function, inputs);
  for (size_t i = 0; i < fused.size(); ++i) {
    INFO("result ", i);
    CHECK(largest_difference(fused[i], plain[i]) <= tolerance * (amax(abs(plain[i])).item() + 1e-3));
  }
}

Tensor heads(int64_t batch, int64_t count, int64_t length, int64_t depth) {
  return transpose(randn({batch, length, count, depth}), 1, 2);
}

/// The most bytes of tensors and buffers that both passes add.
int64_t bytes_for(const Function& function, const Tensors& inputs) {
  const int64_t before = memory_stats(Device::cpu).live_bytes;
  reset_peak_memory(Device::cpu);
  both_passes(function, inputs);
  return memory_stats(Device::cpu).peak_bytes - before;
}

}  // namespace

TEST_CASE("tiled attention gives its body's values and gradients, for random sizes and options") {
  std::mt19937 random(11);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  for (int trial = 0; trial < 24; ++trial) {
    manual_seed(trial);
    const ThreadCount threads(static_cast<int>(up_to(3)));
    const int64_t batch = up_to(2), key_heads = up_to(2), query_heads = key_heads * up_to(3);
    const int64_t queries = up_to(trial % 4 == 0 ? 3 : 200), keys = 2 + up_to(400), depth = up_to(40);
    AttentionOptions options{.causal = trial % 2 == 0, .dropout = trial % 5 == 0 ? 0.3 : 0};
    if (trial % 3 == 0) options.mask = rand({batch, 1, trial % 2 == 0 ? 1 : queries, keys}) < 0.7;
    if (trial % 4 == 1)
      options.bias = where(rand({queries, keys}) < 0.1, -INFINITY, randn({query_heads, queries, keys}));
    INFO("trial ", trial);
    check_against_body([&](const Tensors& t) { return attention(t[0], t[1], t[2], options); },
                       {heads(batch, query_heads, queries, depth), heads(batch, key_heads, keys, depth),
                        heads(batch, key_heads, keys, up_to(40))});
  }
}

TEST_CASE("attention in blocks of queries gives a bias its gradient") {
  manual_seed(0);
  for (const Shape& bias : {Shape{4, 600, 700}, Shape{700}}) {
    check_against_body(
        [](const Tensors& t) { return attention(t[0], t[1], t[2], {.causal = true, .bias = t[3]}); },
        {heads(1, 4, 600, 4), heads(1, 2, 700, 4), heads(1, 2, 700, 3), randn(bias)});
  }
}

TEST_CASE("a huge bias on every key of a query changes neither its output nor its gradients") {
  manual_seed(0);
  const Tensors inputs{zeros({1, 1, 3, 4}), heads(1, 1, 200, 4), heads(1, 1, 200, 4)};
  const auto with_bias = [&](double bias) {
    return both_passes(
        [=](const Tensors& t) { return attention(t[0], t[1], t[2], {.bias = full({}, bias)}); }, inputs);
  };
  const Tensors plain = with_bias(0), shifted = with_bias(-1e9);
  for (size_t i = 0; i < plain.size(); ++i) CHECK(identical(plain[i], shifted[i]));
}

TEST_CASE("an infinity in a long sequence's operands reaches a gradient") {
  for (size_t broken = 0; broken < 3; ++broken) {
    manual_seed(0);
    Tensors inputs{heads(1, 2, 150, 8), heads(1, 1, 150, 8), heads(1, 1, 150, 8)};
    inputs[broken] = where(unsqueeze(arange(150) == 140, 1), INFINITY, inputs[broken]);
    const Tensors results =
        both_passes([](const Tensors& t) { return attention(t[0], t[1], t[2], {.causal = true}); }, inputs);
    CHECK_FALSE(std::isfinite((sum(results[1]) + sum(results[2]) + sum(results[3])).item()));
  }
}

TEST_CASE("doubling the length at most doubles attention's memory, with or without a flash kernel") {
  for (const amp::Policy& policy : {amp::Policy::fp32(), amp::Policy::bf16(), amp::Policy::tf32()}) {
    const amp::Autocast autocast(policy);
    const auto bytes = [](int64_t length) {
      return bytes_for([](const Tensors& t) { return attention(t[0], t[1], t[2], {.causal = true}); },
                       {heads(1, 2, length, 4), heads(1, 1, length, 4), heads(1, 1, length, 4)});
    };
    CHECK(bytes(2048) <= 2 * bytes(1024));
  }
}

TEST_CASE("the linear loss in blocks gives its body's results, and holds few of the logits") {
  manual_seed(0);
  constexpr int64_t rows = 330, classes = 40'000;
  const Tensor targets = where(remainder(arange(rows), 7) == 0, -100, randint(0, classes, {rows}));
  const Tensors inputs{randn({rows, 2}), randn({classes, 2}), randn({classes})};
  for (const Reduction reduction : {Reduction::mean, Reduction::none}) {
    const auto loss = [&](const Tensors& t) {
      return linear_cross_entropy(t[0], t[1], targets, {.bias = t[2], .reduction = reduction});
    };
    check_against_body(loss, inputs, 1e-4);
    CHECK(bytes_for(loss, inputs) < rows * classes * size_of(DType::f32));
  }
  check_error<InputError>(
      [&] { linear_cross_entropy(inputs[0], inputs[1], where(arange(rows) == 300, classes, 0)); },
      "at position 300");
}

}  // namespace long_sequences
