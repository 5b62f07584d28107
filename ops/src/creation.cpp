#include "mantissa/ops/creation.h"

#include "backend.h"

#include "mantissa/core/error.h"

namespace mantissa {
namespace {

Tensor draw(ops::Distribution distribution, const Shape& shape, TensorOptions options, RandomStream stream,
            uint64_t bound = 0) {
  Tensor result = Tensor::empty(shape, options);
  const RandomSequence sequence = draw_random(stream, result.numel());
  if (result.numel() > 0) ops::backend(result).fill_random(distribution, sequence, bound, result);
  return result;
}

Tensor draw_real(std::string_view op, ops::Distribution distribution, const Shape& shape,
                 TensorOptions options, RandomStream stream) {
  if (!is_floating(options.dtype)) throw Error(op, ": needs a floating dtype, but got ", options.dtype);
  return ops::cast(draw(distribution, shape, {DType::f32, options.device}, stream), options.dtype);
}

}  // namespace

Tensor full(const Shape& shape, double value, TensorOptions options) {
  Tensor result = Tensor::empty(shape, options);
  const bool is_integer = !is_floating(options.dtype) && options.dtype != DType::boolean;
  ops::copy(is_integer ? ops::integer_scalar(convert<int64_t>(value), options.device)
                       : ops::real_scalar(value, options.device),
            result);
  return result;
}

Tensor zeros(const Shape& shape, TensorOptions options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, TensorOptions options) { return full(shape, 1, options); }

Tensor zeros_like(const Tensor& other) {
  Tensor result = Tensor::empty_like(other, other.dtype());
  ops::copy(ops::real_scalar(0, other.device()), result);
  return result;
}

Tensor arange(int64_t count, TensorOptions options) {
  Tensor values = Tensor::empty({count}, {DType::i64, options.device});
  if (count > 0) ops::backend(values).fill_indices(values);
  return ops::cast(values, options.dtype);
}

Tensor rand(const Shape& shape, TensorOptions options, RandomStream stream) {
  return draw_real("rand", ops::Distribution::uniform, shape, options, stream);
}

Tensor randn(const Shape& shape, TensorOptions options, RandomStream stream) {
  return draw_real("randn", ops::Distribution::normal, shape, options, stream);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, TensorOptions options) {
  if (low >= high) throw Error("randint: the range from ", low, " up to ", high, " is empty");
  const Tensor offsets = draw(ops::Distribution::integers, shape, {DType::i64, options.device},
                              RandomStream::user, static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
  return ops::map(ops::Formula::add, options.dtype, offsets, ops::integer_scalar(low, options.device));
}

}  // namespace mantissa
