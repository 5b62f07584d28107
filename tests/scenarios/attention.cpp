#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a sample with no valid key gets zeros and no gradient, and the other is as if alone") {
  manual_seed(0);
  const Tensor values = here(randn({2, 3, 4}));
  const Tensor mask = here(arange(3) < Tensor::from<int64_t>({3, 0}, {2, 1, 1}));
  for (const amp::Policy& policy : {amp::Policy::fp32(), amp::Policy::fp16(), amp::Policy::bf16()}) {
    const amp::Autocast autocast(policy);
    const Parameter both(values);
    const Parameter alone(select(values, 0, 0));
    Tape tape;
    const Tensor together = attention(both, both, both, {.mask = mask});
    const Tensor apart = attention(alone, alone, alone);
    tape.backward(sum(together) + sum(apart));
    CHECK(identical(together, stack({apart, zeros_like(apart)})));
    CHECK(largest_difference(select(both.grad(), 0, 0), alone.grad()) < 1e-6);
    CHECK(norm(select(both.grad(), 0, 1)).item() == 0);
  }
}

TEST_CASE("a masked key gets no weight, however low the other's fp16 score is") {
  const amp::Autocast autocast(amp::Policy::fp16());
  const Tensor weights = attention(one_by_one(1), tensor({-20000, 2}, {2, 1}), tensor({1, 0, 0, 1}, {2, 2}),
                                   {.mask = tensor({1, 0}) == 1});
  CHECK(weights.to_vector() == Floats{1, 0});
}
