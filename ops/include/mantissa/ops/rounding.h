#pragma once

#include "mantissa/core/float8.h"
#include "mantissa/core/philox.h"
#include "mantissa/ops/float_math.h"

// Rounding to any format, and choosing the scale for it, written once for all back ends and without branches.

namespace mantissa {

enum class Rounding : uint32_t { nearest_even, nearest_away, toward_zero, up, down, stochastic };

/// How a scale follows from amax, the largest magnitude that it covers, and M, the format's largest value.
enum class ScaleFormat : uint32_t {
  fp32,          ///< Multiplies by M / amax.
  power_of_two,  ///< The same, rounded down, which is a division by the e8m0 number 2^ceil(log2(amax / M)).
  ocp,           ///< Gives amax the exponent of M, so the largest values may saturate.
  e4m3,          ///< Divides by an e4m3 number, under one fp32 divisor of amax / (448 M) for the tensor.
};

namespace ops {

/// A block of the sequence serves eight elements, with 16 bits each.
inline constexpr int64_t roundings_per_block = 8;

MANTISSA_PORTABLE uint32_t rounding_bits(const RandomBlock& block, uint32_t place) {
  const uint32_t low = place % 4 < 2 ? block.words[0] : block.words[1];
  const uint32_t high = place % 4 < 2 ? block.words[2] : block.words[3];
  return static_cast<uint16_t>((place < 4 ? low : high) >> (place % 2 * 16));
}

MANTISSA_PORTABLE uint32_t rounding_bits(const RandomSequence& sequence, int64_t element) {
  return rounding_bits(sequence.block(element / roundings_per_block),
                       static_cast<uint32_t>(element % roundings_per_block));
}

/// A format as the rounding sees it. A binade is the range from one power of two to the next.
struct FormatGrid {
  float lowest_binade;
  float steps, step;          ///< How many values a binade has, and the inverse.
  float low_steps, low_step;  ///< The same from zero up to the lowest binade.
  float least, largest;       ///< The least is 0 if the format has it.
  float beyond;               ///< Infinity if the format has it, and otherwise NaN.
  float overflow;             ///< The largest value if it saturates, and otherwise `beyond`.
  float lowest_input;         ///< Minus infinity, or 0 for an unsigned format.
  uint32_t sign_mask, zero_sign_mask;
  uint32_t bias;

  struct Rounded {
    float value;
    int32_t saturations;  ///< 0 or 1.
  };

  MANTISSA_PORTABLE bool has_mantissa() const { return steps != 1; }

  /// Rounds x * multiplier. `random` has 16 bits. HasMantissa matters only to nearest-even.
  template <Rounding Mode, bool HasMantissa = true>
  MANTISSA_PORTABLE Rounded round(float x, float multiplier, uint32_t random) const {
    const float product = math::abs(x * multiplier);
    const float magnitude = product < math::largest_finite ? product : math::largest_finite;
    const bool is_low = magnitude < lowest_binade;
    const float rounded =
        nearby<Mode, HasMantissa>(x, magnitude, is_low ? low_steps : steps, is_low ? low_step : step, random);

    // Rounding towards zero never overflows.
    float ceiling = Mode == Rounding::toward_zero ? largest : overflow;
    if constexpr (Mode == Rounding::up || Mode == Rounding::down)
      ceiling = is_outward<Mode>(x) ? overflow : largest;
    const float bounded = rounded > largest ? ceiling : (rounded > least ? rounded : least);
    const float result = math::is_finite(x) ? bounded : beyond;
    const uint32_t sign = bits_as<uint32_t>(x) & (result == 0 ? zero_sign_mask : sign_mask);
    return {x >= lowest_input ? bits_as<float>(bits_as<uint32_t>(result) | sign) : math::not_a_number,
            (rounded > largest ? result : 0) == largest ? 1 : 0};
  }

  MANTISSA_PORTABLE Rounded round(Rounding mode, float x, float multiplier, uint32_t random) const;

  /// Whether it has a mantissa, subnormals and both zeros, as round_in_range() needs.
  MANTISSA_PORTABLE bool is_ordinary() const {
    return has_mantissa() && low_steps == steps && zero_sign_mask != 0;
  }

  /// round() in a third of the instructions, for an x * multiplier that is no larger than the largest value.
  template <Rounding Mode>
  MANTISSA_PORTABLE float round_in_range(float x, float multiplier, uint32_t random) const {
    const float rounded = nearby<Mode, true>(x, math::abs(x * multiplier), steps, step, random);
    return bits_as<float>(bits_as<uint32_t>(rounded) | (bits_as<uint32_t>(x) & 0x80000000U));
  }

 private:
  template <Rounding Mode>
  MANTISSA_PORTABLE static bool is_outward(float x) {
    return Mode == Rounding::up ? x > 0 : x < 0;
  }

  /// The neighbour of `magnitude` that the mode picks, were there no largest value.
  template <Rounding Mode, bool HasMantissa>
  MANTISSA_PORTABLE float nearby(float x, float magnitude, float count, float fraction,
                                 uint32_t random) const {
    const uint32_t own_binade = bits_as<uint32_t>(magnitude) & 0x7F800000U;
    const uint32_t binade =
        own_binade > bits_as<uint32_t>(lowest_binade) ? own_binade : bits_as<uint32_t>(lowest_binade);
    // All these factors are powers of two, so nothing is rounded but `position`, once. The first is 2 /
    // binade, as 1 / binade need not be a normal float.
    const float position = magnitude * bits_as<float>(0x7F800000U - binade) * (0.5F * count);
    const float spacing = fraction * bits_as<float>(binade);
    return whole<Mode, HasMantissa>(position, spacing, is_outward<Mode>(x), random) * spacing;
  }

  template <Rounding Mode, bool HasMantissa>
  MANTISSA_PORTABLE float whole(float position, float spacing, bool outward, uint32_t random) const {
    const float nearest = (position + 0x1p23F) - 0x1p23F;
    const float floor = nearest > position ? nearest - 1 : nearest;
    const float rest = position - floor;
    bool rises = false;
    if constexpr (Mode == Rounding::nearest_even && HasMantissa) {
      return nearest;
    } else if constexpr (Mode == Rounding::nearest_even) {
      // With no mantissa, a code's last bit is its exponent's.
      const bool is_odd = (floor != 0) & ((((bits_as<uint32_t>(floor * spacing) >> 23) + bias) & 1U) == 0);
      rises = (rest > 0.5F) | ((rest == 0.5F) & is_odd);
    } else if constexpr (Mode == Rounding::nearest_away) {
      rises = rest >= 0.5F;
    } else if constexpr (Mode == Rounding::stochastic) {
      rises = rest >= static_cast<float>(static_cast<int32_t>(0x1FFFFU - 2 * random)) * 0x1p-17F;
    } else if constexpr (Mode != Rounding::toward_zero) {
      rises = outward & (rest > 0);
    }
    return rises ? floor + 1 : floor;
  }
};

// clang-format off
#define MANTISSA_ROUNDINGS(X) X(nearest_even) X(nearest_away) X(toward_zero) X(up) X(down) X(stochastic)
// clang-format on

MANTISSA_PORTABLE FormatGrid::Rounded FormatGrid::round(Rounding mode, float x, float multiplier,
                                                        uint32_t random) const {
#define MANTISSA_CASE(name) \
  case Rounding::name:      \
    return round<Rounding::name>(x, multiplier, random);
  if (mode == Rounding::nearest_even && !has_mantissa())
    return round<Rounding::nearest_even, false>(x, multiplier, random);
  switch (mode) { MANTISSA_ROUNDINGS(MANTISSA_CASE) }
#undef MANTISSA_CASE
  return {};
}

/// A value is multiplied by the first before rounding, and by the second after.
struct Scale {
  float multiplier = 1, inverse = 1;
};

struct ScaleRule {
  ScaleFormat format;
  float target;  ///< M, less any margin.

  /// Both halves are always finite. An amax that is zero or not finite gives 1.
  MANTISSA_PORTABLE static Scale bounded(float multiplier, float amax) {
    const float capped = multiplier < 0x1p127F ? (multiplier > 0x1p-127F ? multiplier : 0x1p-127F) : 0x1p127F;
    const float chosen = ((amax > 0) & (amax < math::infinity)) ? capped : 1.0F;
    return {chosen, 1 / chosen};
  }

  MANTISSA_PORTABLE static float binade_of(float x) {
    return bits_as<float>(bits_as<uint32_t>(x) & 0x7F800000U);
  }

  /// The tensor's scale, or without ScaleFormat::e4m3 a block's too.
  MANTISSA_PORTABLE Scale operator()(float amax) const {
    const float reach = format == ScaleFormat::e4m3 ? 448 * target : target;
    const float ratio = format == ScaleFormat::ocp ? binade_of(target) / binade_of(amax) : reach / amax;
    return bounded(format == ScaleFormat::power_of_two ? binade_of(ratio) : ratio, amax);
  }

  /// The multiplier takes in the tensor's, and the inverse does not.
  MANTISSA_PORTABLE Scale of_block(float amax, float tensor_multiplier) const {
    if (format != ScaleFormat::e4m3) return (*this)(amax);
    // The lower bound keeps the multiplier finite.
    const float wanted = amax / target * tensor_multiplier;
    const float least = tensor_multiplier * 0x1p-126F;
    const float divisor = to_float(to_e4m3(wanted < least ? least : wanted));
    return {divisor == 0 ? 0 : tensor_multiplier / divisor, divisor};
  }
};

/// All that a kernel needs to round a tensor.
struct RoundingRule {
  RandomSequence sequence;
  FormatGrid grid;
  ScaleRule scale;
  Rounding mode;
};

}  // namespace ops
}  // namespace mantissa
