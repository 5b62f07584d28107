#ifdef __F16C__
#include <immintrin.h>
#endif

#include "variant.h"

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

template <class To, class From>
void convert_array(const From* __restrict source, To* __restrict result, int64_t count) {
  int64_t i = 0;
#ifdef __F16C__
  // The compiler does not find the processor's own fp16 conversions.
  for (; std::is_same_v<From, Float16> && i + 8 <= count; i += 8) {
    store(result + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i))));
  }
  for (; std::is_same_v<To, Float16> && i + 8 <= count; i += 8) {
    store(result + i,
          _mm256_cvtps_ph(load<8>(reinterpret_cast<const float*>(source + i)), _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  for (; i < count; ++i) result[i] = convert<To>(source[i]);
}

template <class T>
void widen(const void* source, float* result, int64_t count) {
  convert_array(static_cast<const T*>(source), result, count);
}

template <class T>
void narrow(const float* source, void* result, int64_t count) {
  convert_array(source, static_cast<T*>(result), count);
}

SimdKernels::Widen widener(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> SimdKernels::Widen { return widen<T>; });
}

SimdKernels::Narrow narrower(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> SimdKernels::Narrow { return narrow<T>; });
}

/// Folds in several independent chains, as floating-point arithmetic may not be reordered by the compiler.
template <class Total, class Term, class Combine>
Total fold(const float* values, int64_t count, Total start, Term term, Combine combine) {
  constexpr int chains = 2 * lanes;
  Total total = start;
  int64_t i = 0;
  if (count >= chains) {
    Total partial[chains];
    for (Total& chain : partial) chain = start;
    for (; i + chains <= count; i += chains) {
#pragma omp simd
      for (int j = 0; j < chains; ++j) partial[j] = combine(partial[j], term(values[i + j]));
    }
    for (const Total chain : partial) total = combine(total, chain);
  }
  for (; i < count; ++i) total = combine(total, term(values[i]));
  return total;
}

constexpr auto itself = [](float x) { return x; };
constexpr auto plus = [](auto a, auto b) { return a + b; };

float sum(const float* values, int64_t count) { return fold(values, count, 0.0F, itself, plus); }

float max(const float* values, int64_t count) {
  return fold(values, count, -math::infinity, itself,
              [](float a, float b) { return formula::maximum(a, b); });
}

double sum_of_squares(const float* values, int64_t count) {
  const auto square = [](double x) { return x * x; };
  return fold(values, count, 0.0, square, plus);
}

void shift_and_scale(const float* values, float shift, float factor, float* result, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) result[i] = (values[i] + shift) * factor;
}

void add_bias(float* values, int64_t rows, int64_t columns, const float* bias, bool relu) {
  const float floor = relu ? 0.0F : -math::infinity;
  for (float* row = values; row != values + rows * columns; row += columns) {
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) {
      const float biased = row[i] + bias[i];
      row[i] = biased < floor ? floor : biased;
    }
  }
}

void add_rows(const float* values, int64_t rows, int64_t columns, float* totals) {
  for (const float* row = values; row != values + rows * columns; row += columns) {
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) totals[i] += row[i];
  }
}

}  // namespace

void add_array_kernels(SimdKernels& table) {
  table.widener = widener;
  table.narrower = narrower;
  table.pack_bytes = convert_array<uint8_t, int32_t>;
  table.sum = sum;
  table.max = max;
  table.sum_of_squares = sum_of_squares;
  table.shift_and_scale = shift_and_scale;
  table.add_bias = add_bias;
  table.add_rows = add_rows;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
