#include "mantissa/ops/creation.h"

#include <algorithm>

#include "backend.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/indexing.h"

namespace mantissa::ops {

/// Element i takes block i of the sequence. Integers lie in [0, bound).
MANTISSA_KERNEL(fill_random, void(Distribution distribution, const RandomSequence& sequence, uint64_t bound,
                                  Tensor& result))
/// 0, 1, 2, ... into a contiguous i64 vector.
MANTISSA_KERNEL(fill_indices, void(Tensor& result))

}  // namespace mantissa::ops

namespace mantissa {
namespace {

Tensor draw(ops::Distribution distribution, const Shape& shape, TensorOptions options, RandomStream stream,
            uint64_t bound = 0) {
  Tensor result = Tensor::empty(shape, options);
  const RandomSequence sequence = draw_random(stream, result.numel());
  if (result.numel() > 0) ops::fill_random_kernel(result.device())(distribution, sequence, bound, result);
  return result;
}

Tensor draw_real(std::string_view op, ops::Distribution distribution, const Shape& shape,
                 TensorOptions options, RandomStream stream) {
  if (!is_floating(options.dtype)) throw Error(op, ": needs a floating dtype, but got ", options.dtype);
  return ops::cast(draw(distribution, shape, {DType::f32, options.device}, stream), options.dtype);
}

/// The least and the greatest of the unbroken run of whole numbers that `dtype` holds.
std::pair<int64_t, int64_t> exact_integers(DType dtype) {
  const auto with_bits = [](int bits) { return std::pair(-(int64_t{1} << bits), int64_t{1} << bits); };
  // clang-format off
  switch (dtype) {
    case DType::boolean: return {0, 1};
    case DType::u8: return {0, UINT8_MAX};
    case DType::i32: return {INT32_MIN, INT32_MAX};
    case DType::i64: return {INT64_MIN, INT64_MAX};
    case DType::e4m3: return with_bits(4);
    case DType::e5m2: return with_bits(3);
    case DType::f16: return with_bits(11);
    case DType::bf16: return with_bits(8);
    case DType::f32: break;
  }
  // clang-format on
  return with_bits(24);
}

}  // namespace

Tensor full(const Shape& shape, double value, TensorOptions options) {
  Tensor result = Tensor::empty(shape, options);
  const bool is_integer = !is_floating(options.dtype) && options.dtype != DType::boolean;
  ops::copy(is_integer ? ops::integer_scalar(convert<int64_t>(value), Device::cpu) : ops::number(value),
            result);
  return result;
}

Tensor zeros(const Shape& shape, TensorOptions options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, TensorOptions options) { return full(shape, 1, options); }

Tensor zeros_like(const Tensor& other) {
  Tensor result = Tensor::empty_like(other, other.dtype());
  ops::copy(ops::number(0), result);
  return result;
}

Tensor arange(int64_t count, TensorOptions options) {
  Tensor values = Tensor::empty({count}, {DType::i64, options.device});
  if (count > 0) ops::fill_indices_kernel(values.device())(values);
  return ops::cast(values, options.dtype);
}

Tensor linspace(double start, double end, int64_t steps, TensorOptions options) {
  if (steps < 0) throw Error("linspace: the number of steps cannot be negative, but is ", steps);
  // On the host, as only double precision gives every whole number that lies on the line.
  const auto in = [&]<class T>(T) {
    Tensor values = Tensor::empty({steps}, {dtype_of<T>()});
    T* value = values.mutable_data<T>();
    const auto intervals = static_cast<double>(std::max<int64_t>(steps - 1, 1));
    for (int64_t i = 0; i < steps; ++i)
      value[i] = convert<T>(
          i > 0 && i == steps - 1 ? end : start + (end - start) * static_cast<double>(i) / intervals);
    return values;
  };
  return ops::cast(is_floating(options.dtype) ? in(float{}) : in(int64_t{}), options.dtype)
      .detach_to(options.device);
}

Tensor eye(int64_t size, TensorOptions options) { return eye(size, size, options); }

Tensor eye(int64_t rows, int64_t columns, TensorOptions options) {
  Tensor result = zeros({rows, columns}, options);
  ops::copy(ops::number(1), result.as_strided({std::min(rows, columns)}, {columns + 1}, 0));
  return result;
}

Tensor rand(const Shape& shape, TensorOptions options, RandomStream stream) {
  Tensor values = draw_real("rand", ops::Distribution::uniform, shape, options, stream);
  // Rounding takes the highest draws to 1.
  if (options.dtype != DType::f32) {
    const double below_one = 1 - 1 / static_cast<double>(exact_integers(options.dtype).second);
    ops::map_into(ops::Formula::minimum, values, values, ops::number(below_one));
  }
  return values;
}

Tensor randn(const Shape& shape, TensorOptions options, RandomStream stream) {
  return draw_real("randn", ops::Distribution::normal, shape, options, stream);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, TensorOptions options) {
  if (low >= high) throw Error("randint: the range from ", low, " up to ", high, " is empty");
  if (const auto [least, greatest] = exact_integers(options.dtype); low < least || high - 1 > greatest) {
    throw Error("randint: ", options.dtype, " holds every whole number only from ", least, " to ", greatest,
                ", but the range is from ", low, " up to ", high);
  }
  const Tensor offsets = draw(ops::Distribution::integers, shape, {DType::i64, options.device},
                              RandomStream::user, static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
  return ops::map(ops::Formula::add, options.dtype, offsets, ops::integer_scalar(low, Device::cpu));
}

Tensor randperm(int64_t count, TensorOptions options) {
  if (const int64_t greatest = exact_integers(options.dtype).second; count - 1 > greatest)
    throw Error("randperm: ", options.dtype, " holds every whole number only up to ", greatest,
                ", but the count is ", count);
  const Tensor keys = randint(0, INT64_MAX, {count}, {DType::i64, options.device});
  return ops::cast(ops::argsort(keys, 0, /*descending=*/false), options.dtype);
}

}  // namespace mantissa
