// A user of MXNet shared the parameters of GluonNLP's BART with a second model, cast that one to fp16, and
// turned autocast on for the first. It failed in attention's batched product, on fp32 weights and fp16
// values.

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("two models share their parameters, and each runs in its own precision") {
  manual_seed(0);
  const Tensor source = random_tokens({4, 32});
  const Tensor target = random_tokens({4, 16});
  const Tensor source_mask = here(arange(32) < randint(16, 33, {4, 1}));
  const Tensor expected = where(here(arange(16) < randint(8, 17, {4, 1})), random_tokens({4, 16}), -100);
  const auto logits_of = [&](models::Bart& model) { return model(source, source_mask, target); };
  const auto is_close = [](const Tensor& narrow, const Tensor& exact) {
    return narrow.dtype() == DType::f16 && largest_difference(narrow, exact) < 0.01 * amax(abs(exact)).item();
  };

  // Run an fp32 model.
  models::Bart first(tiny_bart());
  first.set_device(device());
  first.eval();
  const Tensor before = logits_of(first);

  // Share its parameters with a second model, and cast that one to fp16.
  models::Bart second(tiny_bart());
  second.share_parameters(first);
  second.eval();
  second.to(DType::f16);
  CHECK(is_close(logits_of(second), before));
  CHECK(identical(logits_of(first), before));

  // Turn autocast on, and run the first.
  {
    const amp::Autocast autocast(Policy::fp16());
    CHECK(is_close(logits_of(first), before));
  }

  // Take a scaled Adam step with master weights.
  train::AdamW adam(first.parameters(), {.lr = 1e-3, .weight_decay = 1e-4});
  train::Trainer trainer(first, adam, Policy::fp16(amp::OptLevel::O2),
                         {.loss_scaling = {{.initial_scale = 1024}}});
  const train::StepResult step =
      trainer.step([&] { return cross_entropy(flatten(logits_of(first), 0, 1), flatten(expected)); });
  CHECK_FALSE(step.skipped());

  // Both see the new weights.
  const Tensor after = logits_of(first);
  CHECK(is_close(logits_of(second), after));
  CHECK_FALSE(is_close(logits_of(second), before));

  // Casting the second back loses nothing.
  second.to(DType::f32);
  CHECK(identical(logits_of(second), after));
}

TEST_CASE("a batched product takes fp32 weights and fp16 values, inside autocast and outside") {
  const Tensor weights = here(full({8, 16, 32}, 0.25));
  const Tensor values = here(ones({8, 32, 4}, {DType::f16}));
  CHECK(identical(matmul(weights, values), here(full({8, 16, 4}, 8))));
  const amp::Autocast autocast(Policy::fp16());
  CHECK(identical(matmul(weights, values), here(full({8, 16, 4}, 8, {DType::f16}))));
}
