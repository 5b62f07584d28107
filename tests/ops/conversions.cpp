#include <algorithm>
#include <bit>
#include <numeric>

#include "support/checks.h"
#include "support/formats.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// The bits of the largest float that rounds to `pattern` or below: the midpoint to the next, if it is even.
uint32_t last_float_of(const Format& format, uint16_t pattern) {
  if (pattern == format.infinity()) return std::bit_cast<uint32_t>(INFINITY);
  const auto midpoint = static_cast<float>((format.unbounded(pattern) + format.unbounded(pattern + 1)) / 2);
  return std::bit_cast<uint32_t>(midpoint) - pattern % 2;
}

/// Counts the floats, of those with the bits `first` to `last`, whose narrow bits are not accepted. Both the
/// vector kernel and the scalar function are tried.
template <class Narrow, class Accept>
int64_t count_wrong(uint32_t first, uint32_t last, Accept accept) {
  constexpr int64_t block = 8192;
  int64_t wrong = 0;
  for (int64_t start = first; start <= last; start += block) {
    const int64_t count = std::min(block, last - start + 1);
    Tensor wide = Tensor::empty({count});
    auto* values = wide.mutable_data<float>();
    for (int64_t i = 0; i < count; ++i) values[i] = std::bit_cast<float>(static_cast<uint32_t>(start + i));
    const Tensor narrow = ops::cast(wide, dtype_of<Narrow>());
    const auto* results = narrow.data<Narrow>();
    uint32_t wrong_in_block = 0;
    for (int64_t i = 0; i < count; ++i)
      wrong_in_block +=
          uint32_t{!accept(results[i].bits)} | uint32_t{!accept(convert<Narrow>(values[i]).bits)};
    wrong += wrong_in_block;
  }
  return wrong;
}

/// Walks the floats that should give each pattern, or only `reach` of them from either end of that range.
template <class Narrow>
void check_narrowing(const Format& format, uint32_t reach) {
  int64_t wrong = 0;
  const auto check_range = [&](uint32_t first, uint32_t last, auto accept) {
    if ((last - first) / 2 < reach) {
      wrong += count_wrong<Narrow>(first, last, accept);
    } else {
      wrong +=
          count_wrong<Narrow>(first, first + reach, accept) + count_wrong<Narrow>(last - reach, last, accept);
    }
  };
  const uint16_t infinity = format.infinity();
  for (const uint32_t sign : {0U, 0x80000000U}) {
    uint32_t first = 0;
    for (uint16_t pattern = 0; pattern <= infinity; ++pattern) {
      const uint32_t last = last_float_of(format, pattern);
      const auto expected = static_cast<uint16_t>(pattern | sign >> 16);
      check_range(sign | first, sign | last, [=](uint16_t bits) { return bits == expected; });
      first = last + 1;
    }
    check_range(sign | first, sign | 0x7FFFFFFFU, [=](uint16_t bits) { return (bits & 0x7FFF) > infinity; });
  }
  CHECK(wrong == 0);
}

template <class Narrow>
void check_widening(const Format& format) {
  std::vector<Narrow> patterns(1 << 16);
  for (size_t i = 0; i < patterns.size(); ++i) patterns[i].bits = static_cast<uint16_t>(i);
  const Floats wide = ops::cast(here(Tensor::from(patterns)), DType::f32).to_vector();
  CHECK(std::ranges::equal(wide, patterns, [&](float value, Narrow narrow) {
    return same_float(value, format.decode(narrow.bits));
  }));
}

}  // namespace

TEST_CASE("the kernels widen every 16-bit pattern exactly") {
  check_widening<Float16>(binary16);
  check_widening<BFloat16>(brain16);
}

TEST_CASE("narrowing is right on both sides of every rounding boundary") {
  check_narrowing<Float16>(binary16, 16);
  check_narrowing<BFloat16>(brain16, 16);
}

TEST_CASE("all 2^32 floats narrow to the nearest value, with ties to even" * doctest::test_suite("long")) {
  check_narrowing<Float16>(binary16, UINT32_MAX);
  check_narrowing<BFloat16>(brain16, UINT32_MAX);
}
