#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "mantissa/core/float16.h"
#include "mantissa/core/float8.h"

namespace mantissa {

/// Element types, in the order in which they promote.
enum class DType : uint8_t { boolean, u8, i32, i64, e4m3, e5m2, f16, bf16, f32 };

constexpr bool is_floating(DType dtype) { return dtype >= DType::e4m3; }
constexpr bool is_8_bit(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }
constexpr bool is_16_bit(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The type of a result with operands of both. f16 with bf16 gives f32, as neither holds the other, and e4m3
/// with e5m2 gives f16.
constexpr DType promote(DType a, DType b) {
  if (a != b && is_16_bit(a) && is_16_bit(b)) return DType::f32;
  if (a != b && is_8_bit(a) && is_8_bit(b)) return DType::f16;
  return a < b ? b : a;
}

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// Calls `visitor` with a value of the C++ type that stores `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::u8: return visitor(uint8_t{});
    case DType::i32: return visitor(int32_t{});
    case DType::i64: return visitor(int64_t{});
    case DType::e4m3: return visitor(Float8E4M3{});
    case DType::e5m2: return visitor(Float8E5M2{});
    case DType::f16: return visitor(Float16{});
    case DType::bf16: return visitor(BFloat16{});
    case DType::f32: break;
  }
  // clang-format on
  return visitor(float{});
}

/// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return static_cast<int64_t>(sizeof element); });
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::boolean;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::u8;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::i32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::i64;
  else if constexpr (std::is_same_v<T, Float8E4M3>)
    return DType::e4m3;
  else if constexpr (std::is_same_v<T, Float8E5M2>)
    return DType::e5m2;
  else if constexpr (std::is_same_v<T, Float16>)
    return DType::f16;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return DType::bf16;
  else {
    static_assert(std::is_same_v<T, float>, "no dtype is stored as this type");
    return DType::f32;
  }
}

/// Converts one element, with a result for every input. A float becomes an integer by dropping its fraction,
/// with NaN as 0 and the ends of int64's range as limits; an integer that does not fit wraps around.
template <class To, class From>
MANTISSA_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float8E4M3>) {
    return to_e4m3(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Float8E5M2>) {
    return to_e5m2(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    if (value != value) return 0;
    if (value >= From{0x1p63}) return static_cast<To>(INT64_MAX);
    return static_cast<To>(value <= From{-0x1p63} ? INT64_MIN : static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace mantissa
