#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

// The two 16-bit formats, for storage only: arithmetic happens in float. Narrowing rounds to nearest, ties to
// even, overflows to infinity and keeps NaN. The conversions have no branches, so loops over them vectorise.

namespace mantissa {

/// IEEE binary16: 5 exponent bits and 10 mantissa bits.
struct Float16 {
  uint16_t bits;
};

/// The upper half of a float: 8 exponent bits and 7 mantissa bits.
struct BFloat16 {
  uint16_t bits;
};

MANTISSA_PORTABLE float to_float(BFloat16 value) { return bits_as<float>(uint32_t{value.bits} << 16); }

MANTISSA_PORTABLE BFloat16 to_bfloat16(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
  // Rounding would carry some NaNs into infinity or the sign.
  const uint32_t quiet_nan = bits | 0x00400000U;
  return {static_cast<uint16_t>((value != value ? quiet_nan : rounded) >> 16)};
}

MANTISSA_PORTABLE float to_float(Float16 value) {
  constexpr uint32_t bias_difference = (127U - 15U) << 23;
  const uint32_t magnitude = value.bits & 0x7FFFU;
  const uint32_t normal = (magnitude << 13) + bias_difference;
  const auto subnormal = bits_as<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t finite = magnitude < 0x0400U ? subnormal : normal;
  const uint32_t wide = magnitude >= 0x7C00U ? normal + bias_difference : finite;
  return bits_as<float>(wide | ((value.bits & 0x8000U) << 16));
}

MANTISSA_PORTABLE Float16 to_float16(float value) {
  constexpr uint32_t bias_difference = (127U - 15U) << 23;
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t normal = (magnitude - bias_difference + 0x0FFFU + ((magnitude >> 13) & 1U)) >> 13;
  // Floats next to 0.5 are 2^-24 apart, as binary16's subnormals are, so the addition does the rounding.
  const uint32_t subnormal = bits_as<uint32_t>(bits_as<float>(magnitude) + 0.5F) - bits_as<uint32_t>(0.5F);
  const uint32_t finite = magnitude < bits_as<uint32_t>(0x1p-14F) ? subnormal : normal;
  const uint32_t beyond = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  const uint32_t narrow = magnitude >= bits_as<uint32_t>(0x1p16F) ? beyond : finite;
  return {static_cast<uint16_t>(narrow | ((bits >> 16) & 0x8000U))};
}

}  // namespace mantissa
