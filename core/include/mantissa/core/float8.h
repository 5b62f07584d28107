#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

// The two 8-bit formats of Micikevicius and others (2022), for storage only. Narrowing rounds to nearest,
// ties to even. A finite overflow saturates, and infinity and NaN stay non-finite.

namespace mantissa {

/// No infinity, and one NaN of each sign. The largest value is 448.
struct Float8E4M3 {
  uint8_t bits;
};

/// The upper half of a Float16. The largest finite value is 57344.
struct Float8E5M2 {
  uint8_t bits;
};

namespace detail {

template <int Fraction, int Bias, uint32_t LargestCode, uint32_t InfinityCode>
struct Float8Codec {
  static constexpr int dropped = 23 - Fraction;
  static constexpr uint32_t bias_difference = (127U - Bias) << 23;
  static constexpr uint32_t smallest_normal = bias_difference + (1U << 23);
  /// Floats next to this one are as far apart as the subnormals, so adding it does their rounding.
  static constexpr uint32_t subnormal_ruler = smallest_normal + (uint32_t{dropped} << 23);

  MANTISSA_PORTABLE static uint8_t encode(float value) {
    const uint32_t magnitude = bits_as<uint32_t>(value) & 0x7FFFFFFFU;
    const uint32_t half = (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1U);
    const uint32_t normal = (magnitude - bias_difference + half) >> dropped;
    const uint32_t subnormal =
        bits_as<uint32_t>(bits_as<float>(magnitude) + bits_as<float>(subnormal_ruler)) - subnormal_ruler;
    const uint32_t finite =
        magnitude < smallest_normal ? subnormal : (normal < LargestCode ? normal : LargestCode);
    const uint32_t special = InfinityCode | (magnitude == 0x7F800000U ? 0 : 0x7FU);
    const uint32_t code = magnitude < 0x7F800000U ? finite : special;
    return static_cast<uint8_t>(code | (bits_as<uint32_t>(value) >> 24 & 0x80U));
  }

  MANTISSA_PORTABLE static float decode(uint32_t code) {
    const uint32_t magnitude = code & 0x7FU;
    const auto subnormal =
        bits_as<uint32_t>(bits_as<float>(subnormal_ruler + magnitude) - bits_as<float>(subnormal_ruler));
    const uint32_t finite =
        magnitude < (1U << Fraction) ? subnormal : (magnitude << dropped) + bias_difference;
    const uint32_t beyond = magnitude == InfinityCode && magnitude != 0x7FU ? 0x7F800000U : 0x7FC00000U;
    return bits_as<float>((magnitude > LargestCode ? beyond : finite) | (code & 0x80U) << 24);
  }
};

using E4M3Codec = Float8Codec<3, 7, 0x7E, 0x7F>;
using E5M2Codec = Float8Codec<2, 15, 0x7B, 0x7C>;

}  // namespace detail

MANTISSA_PORTABLE float to_float(Float8E4M3 value) { return detail::E4M3Codec::decode(value.bits); }
MANTISSA_PORTABLE float to_float(Float8E5M2 value) { return detail::E5M2Codec::decode(value.bits); }
MANTISSA_PORTABLE Float8E4M3 to_e4m3(float value) { return {detail::E4M3Codec::encode(value)}; }
MANTISSA_PORTABLE Float8E5M2 to_e5m2(float value) { return {detail::E5M2Codec::encode(value)}; }

}  // namespace mantissa
