#include "mantissa/core/float16.h"

#include <cmath>

#include "support/checks.h"
#include "support/formats.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("every 16-bit pattern widens to the value that its fields define") {
  int64_t wrong = 0;
  for (uint32_t pattern = 0; pattern <= UINT16_MAX; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    wrong += same_float(to_float(Float16{bits}), binary16.decode(bits)) ? 0 : 1;
    wrong += same_float(to_float(BFloat16{bits}), brain16.decode(bits)) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("narrowing meets the formats' published limits") {
  CHECK(to_float16(65504.0F).bits == 0x7BFF);
  CHECK(to_float16(65519.996F).bits == 0x7BFF);
  CHECK(to_float16(65520.0F).bits == 0x7C00);
  CHECK(to_float16(0x1p-24F).bits == 1);
  CHECK(to_float16(0x1p-25F).bits == 0);
  CHECK(to_float16(-0.0F).bits == 0x8000);
  CHECK(to_float(to_bfloat16(257.0F)) == 256);
  CHECK(to_float(to_bfloat16(259.0F)) == 260);
  CHECK(std::isinf(to_float(to_bfloat16(3.4e38F))));
}

TEST_CASE("floats become integers with a result for every input") {
  CHECK(convert<int64_t>(-2.9F) == -2);
  CHECK(convert<int64_t>(NAN) == 0);
  CHECK(convert<int64_t>(INFINITY) == INT64_MAX);
  CHECK(convert<int64_t>(-1e30F) == INT64_MIN);
  CHECK(convert<uint8_t>(257.0F) == 1);
  CHECK(convert<bool>(0.5F));
}

TEST_CASE("promotion never loses a value") {
  CHECK(promote(DType::f16, DType::bf16) == DType::f32);
  CHECK(promote(DType::bf16, DType::f32) == DType::f32);
  CHECK(promote(DType::f16, DType::f16) == DType::f16);
  CHECK(promote(DType::u8, DType::i32) == DType::i32);
}
