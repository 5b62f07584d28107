#include "cpu/apply_formula.h"
#include "variant.h"

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

void map(Formula which, int64_t count, float* result, const float* a, const float* b, const float* c) {
#define MANTISSA_EXACT_CASE(name) \
  case Formula::name:             \
    return apply_formula<formula::name<float>>(count, result, a, b, c);
#define MANTISSA_REAL_CASE(name) \
  case Formula::name:            \
    return apply_formula<formula::name>(count, result, a, b, c);
  switch (which) {
    MANTISSA_EXACT_FORMULAS(MANTISSA_EXACT_CASE)
    MANTISSA_REAL_FORMULAS(MANTISSA_REAL_CASE)
  }
}

void sgd(const SgdStep& settings, float* weights, const float* gradients, float* velocity, int64_t count) {
  const SgdStep step = settings;  // A local copy cannot alias the weights, so it stays in registers.
  if (velocity != nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) step(weights[i], gradients[i], velocity[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    float no_velocity = 0;
    step(weights[i], gradients[i], no_velocity);
  }
}

void adamw(const AdamWStep& settings, float* weights, const float* gradients, float* means,
           float* mean_squares, int64_t count) {
  const AdamWStep step = settings;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) step(weights[i], gradients[i], means[i], mean_squares[i]);
}

}  // namespace

void add_formula_kernels(SimdKernels& table) {
  table.map = map;
  table.sgd = sgd;
  table.adamw = adamw;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
