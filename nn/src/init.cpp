#include "mantissa/nn/init.h"

#include <cmath>

#include "skipped_init.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn::init {
namespace {

// With kernels, so that a model built under autocast starts from the same values.
Tensor scale_and_shift(const Tensor& values, double scale, double shift) {
  ops::map_into(ops::Formula::mul, values, values, ops::number(scale));
  ops::map_into(ops::Formula::add, values, values, ops::number(shift));
  return values;
}

}  // namespace

Tensor uniform(const Shape& shape, double low, double high) {
  if (SkippedInit* skipped = SkippedInit::current()) return skipped->in_place_of_draw(shape);
  return scale_and_shift(rand(shape, {}, RandomStream::initialisation), high - low, low);
}

Tensor normal(const Shape& shape, double mean, double deviation) {
  if (SkippedInit* skipped = SkippedInit::current()) return skipped->in_place_of_draw(shape);
  return scale_and_shift(randn(shape, {}, RandomStream::initialisation), deviation, mean);
}

Tensor fan_in_uniform(const Shape& shape, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  return uniform(shape, -bound, bound);
}

}  // namespace mantissa::nn::init
