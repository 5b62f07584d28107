#include "norm_element.h"
#include "variant.h"

// Lines are passed by value, so that no store can alias their pointers.

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

/// A line whose statistics are shared holds them in registers.
template <bool Shared, bool Gelu = false>
struct Line : NormLine {
  float one_mean = *mean, one_inverse = *inverse_deviation;

  MANTISSA_PORTABLE NormElement<Gelu> operator[](int64_t i) const {
    return {Shared ? one_mean : mean[i], Shared ? one_inverse : inverse_deviation[i], gain[i], bias[i],
            floor};
  }
};

template <bool Shared, bool Gelu = false>
void normalize_in(const Line<Shared, Gelu> line, const float* x, float* result) {
  MANTISSA_INDEPENDENT
  for (int64_t i = 0; i < line.count; ++i) result[i] = line[i].output(x[i]);
}

void normalize(const NormLine& line, const float* x, float* result) {
  if (line.gelu) return normalize_in<false, true>({line}, x, result);
  line.shared ? normalize_in<true>({line}, x, result) : normalize_in<false>({line}, x, result);
}

template <bool Shared, bool HasGrad>
void add_terms_in(const Line<Shared> line, const float* g, const float* x, float* plain, float* weighted) {
  MANTISSA_INDEPENDENT
  for (int64_t i = 0; i < line.count; ++i) {
    const float standardized = line[i].standardized(x[i]);
    const float term = HasGrad ? line[i].passed(g[i], x[i]) : standardized;
    plain[i] += term;
    weighted[i] += term * standardized;
  }
}

void add_norm_terms(const NormLine& line, const float* g, const float* x, float* plain, float* weighted) {
  if (line.shared) return add_terms_in<true, true>({line}, g, x, plain, weighted);
  (g != nullptr ? add_terms_in<false, true> : add_terms_in<false, false>)({line}, g, x, plain, weighted);
}

void row_backward(const Line<true> line, const float* g, const float* x, float* result) {
  float shift = 0;
  float projection = 0;
#pragma omp simd reduction(+ : shift, projection)
  for (int64_t i = 0; i < line.count; ++i) {
    const float term = line[i].passed(g[i], x[i]) * line.gain[i];
    shift += term;
    projection += term * ((x[i] - line.one_mean) * line.one_inverse);
  }
  shift = line.centred ? shift / static_cast<float>(line.count) : 0;
  projection /= static_cast<float>(line.count);
  MANTISSA_INDEPENDENT
  for (int64_t i = 0; i < line.count; ++i) result[i] = line[i].input_gradient(g[i], x[i], shift, projection);
}

void normalize_backward(const NormLine& given, const float* g, const float* x, const float* shifts,
                        const float* projections, float* result) {
  if (given.shared) return row_backward({given}, g, x, result);
  const Line<false> line{given};
  MANTISSA_INDEPENDENT
  for (int64_t i = 0; i < line.count; ++i)
    result[i] = line[i].input_gradient(g[i], x[i], shifts[i], projections[i]);
}

void pass_through_gelu(const NormLine& given, const float* g, const float* x, float* result) {
  const Line<false, true> line{given};
  MANTISSA_INDEPENDENT
  for (int64_t i = 0; i < line.count; ++i) result[i] = line[i].passed(g[i], x[i]);
}

}  // namespace

void add_norm_kernels(SimdKernels& table) {
  table.normalize = normalize;
  table.add_norm_terms = add_norm_terms;
  table.normalize_backward = normalize_backward;
  table.pass_through_gelu = pass_through_gelu;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
