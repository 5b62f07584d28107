#include "variant.h"

// F(4, 3) of Lavin and Gray (arXiv 1509.09308): polynomials are evaluated at 0, a, -a, b, -b and infinity,
// multiplied there, and interpolated. Each step is applied down the columns and then along the rows.

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

// Points that straddle 1 keep the powers alike in size, which loses less than the usual 1 and 2.
constexpr float a = 0.75F, b = 1.5F;
constexpr float aa = a * a, bb = b * b;
constexpr float share_of_0 = 1 / (aa * bb), share_of_a = 1 / (2 * aa * (aa - bb)),
                share_of_b = 1 / (2 * bb * (bb - aa));

struct Input {
  static constexpr int from = 6, to = 6;
  MANTISSA_PORTABLE static void apply(const Vector* d, Vector* v) {
    const Vector even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1];
    const Vector even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
    v[0] = aa * bb * d[0] - (aa + bb) * d[2] + d[4];
    v[1] = even_a + a * odd_a;
    v[2] = even_a - a * odd_a;
    v[3] = even_b + b * odd_b;
    v[4] = even_b - b * odd_b;
    v[5] = aa * bb * d[1] - (aa + bb) * d[3] + d[5];
  }
};

struct Filter {
  static constexpr int from = 3, to = 6;
  MANTISSA_PORTABLE static void apply(const Vector* g, Vector* u) {
    const Vector even_a = share_of_a * (g[0] + aa * g[2]), even_b = share_of_b * (g[0] + bb * g[2]);
    u[0] = share_of_0 * g[0];
    u[1] = even_a + share_of_a * a * g[1];
    u[2] = even_a - share_of_a * a * g[1];
    u[3] = even_b + share_of_b * b * g[1];
    u[4] = even_b - share_of_b * b * g[1];
    u[5] = g[2];
  }
};

struct Output {
  static constexpr int from = 6, to = 4;
  MANTISSA_PORTABLE static void apply(const Vector* m, Vector* y) {
    const Vector even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = a * odd_a + b * odd_b;
    y[2] = aa * even_a + bb * even_b;
    y[3] = a * aa * odd_a + b * bb * odd_b + m[5];
  }
};

// The transposes of the last two.

struct OutputGradient {
  static constexpr int from = 4, to = 6;
  MANTISSA_PORTABLE static void apply(const Vector* y, Vector* m) {
    const Vector even_a = y[0] + aa * y[2], odd_a = y[1] + aa * y[3];
    const Vector even_b = y[0] + bb * y[2], odd_b = y[1] + bb * y[3];
    m[0] = y[0];
    m[1] = even_a + a * odd_a;
    m[2] = even_a - a * odd_a;
    m[3] = even_b + b * odd_b;
    m[4] = even_b - b * odd_b;
    m[5] = y[3];
  }
};

struct FilterGradient {
  static constexpr int from = 6, to = 3;
  MANTISSA_PORTABLE static void apply(const Vector* u, Vector* g) {
    const Vector even_a = share_of_a * (u[1] + u[2]), even_b = share_of_b * (u[3] + u[4]);
    g[0] = share_of_0 * u[0] + even_a + even_b;
    g[1] = share_of_a * a * (u[1] - u[2]) + share_of_b * b * (u[3] - u[4]);
    g[2] = aa * even_a + bb * even_b + u[5];
  }
};

template <class Step>
void transform(const WinogradSquare square) {
  for (int64_t channel = 0; channel < square.channels; channel += lanes) {
    Vector halfway[Step::to][Step::from], line[Step::from], result[Step::to];
    for (int column = 0; column < Step::from; ++column) {
      for (int row = 0; row < Step::from; ++row)
        line[row] = load(square.sources[row * Step::from + column] + channel);
      Step::apply(line, result);
      for (int row = 0; row < Step::to; ++row) halfway[row][column] = result[row];
    }
    float* target = square.results + channel;
    for (int row = 0; row < Step::to; ++row) {
      Step::apply(halfway[row], result);
      for (int column = 0; column < Step::to; ++column, target += square.result_stride)
        store(target, result[column]);
    }
  }
}

void winograd(WinogradStep step, const WinogradSquare& square) {
  switch (step) {
    case WinogradStep::input:
      return transform<Input>(square);
    case WinogradStep::filter:
      return transform<Filter>(square);
    case WinogradStep::output:
      return transform<Output>(square);
    case WinogradStep::output_gradient:
      return transform<OutputGradient>(square);
    case WinogradStep::filter_gradient:
      return transform<FilterGradient>(square);
  }
}

}  // namespace

void add_winograd_kernels(SimdKernels& table) { table.winograd = winograd; }

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
