// In PyTorch 1.12, cross-entropy with fp32 class weights worked under autocast on the GPU and raised a type
// error on the CPU. Without the weights, the CPU's loss came out in bf16.

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

/// Ten rows through Linear(5, 5).
struct WeightedClasses {
  WeightedClasses() {
    layer.set_device(device());
    SUBCASE("with class weights") { weight = here(rand({5})) + 0.5; }
    SUBCASE("without class weights") {}
  }
  Tensor loss_of(const Tensor& logits) const { return cross_entropy(logits, targets, {.weight = weight}); }

  nn::Linear layer{5, 5};
  Tensor x = here(randn({10, 5}));
  Tensor targets = here(randint(0, 5, {10}));
  Tensor weight;
};

}  // namespace

TEST_CASE_FIXTURE(WeightedClasses,
                  "under autocast the logits are narrow, and the loss is fp32 and stays so") {
  const float exact = loss_of(layer(x)).item();
  for (const Policy& policy : {Policy::bf16(), Policy::fp16(), Policy::bf16(amp::OptLevel::O2)}) {
    Tensor loss;
    {
      const amp::Autocast autocast(policy);
      const Tensor logits = layer(x);
      CHECK(logits.dtype() == policy.dtype());
      loss = loss_of(logits);
    }
    CHECK(loss.dtype() == DType::f32);
    CHECK(loss.item() == doctest::Approx(exact).epsilon(0x1p-8));
  }
}

TEST_CASE_FIXTURE(WeightedClasses,
                  "under autocast, bf16 logits that are passed in directly give an fp32 loss too") {
  for (const Policy& policy : {Policy::bf16(), Policy::fp16(), Policy::bf16(amp::OptLevel::O2)}) {
    const amp::Autocast autocast(policy);
    CHECK(loss_of(cast(x, DType::bf16)).dtype() == DType::f32);
  }
}

TEST_CASE_FIXTURE(WeightedClasses,
                  "outside autocast the loss has the widest type of the logits and the weights") {
  CHECK(loss_of(cast(x, DType::bf16)).dtype() == (weight.defined() ? DType::f32 : DType::bf16));
}
