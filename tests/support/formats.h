#pragma once

#include <cmath>
#include <cstdint>

namespace mantissa::test {

/// A 16-bit format, from IEEE 754's definition and with no bit tricks.
struct Format {
  int exponent_bits, fraction_bits;

  uint16_t infinity() const { return ((1 << exponent_bits) - 1) << fraction_bits; }

  /// The value of a non-negative pattern, were there no infinities: rounding treats that one as 2^(max + 1).
  double unbounded(uint16_t bits) const {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  float decode(uint16_t bits) const {
    const uint16_t magnitude = bits & 0x7FFF;
    if (magnitude > infinity()) return NAN;
    const float value = magnitude == infinity() ? INFINITY : static_cast<float>(unbounded(magnitude));
    return magnitude == bits ? value : -value;
  }
};

inline constexpr Format binary16{5, 10};
inline constexpr Format brain16{8, 7};

/// Tells the zeros apart, and takes all NaNs for one.
inline bool same_float(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace mantissa::test
