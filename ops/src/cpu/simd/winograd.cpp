#include "variant.h"

// F(4, 3) and F(2, 5) of Lavin and Gray (arXiv 1509.09308): polynomials are evaluated at 0, a, -a, b, -b and
// infinity, multiplied there, and interpolated. Each step is applied down the columns and then along the
// rows.

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

// Points that straddle 1 keep the powers alike in size, which loses less than the usual 1 and 2.
constexpr float a = 0.75F, b = 1.5F;
constexpr float aa = a * a, bb = b * b;
constexpr float share_of_0 = 1 / (aa * bb), share_of_a = 1 / (2 * aa * (aa - bb)),
                share_of_b = 1 / (2 * bb * (bb - aa));

struct Input {
  static constexpr int side = 6;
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

/// A polynomial's value at each point. The last is its leading coefficient.
template <int Terms>
MANTISSA_PORTABLE void evaluate(const Vector* c, Vector* values) {
  const auto every_other = [c](int first, float square) {
    int i = first + (Terms - 1 - first) / 2 * 2;
    Vector total = c[i];
    for (i -= 2; i >= 0; i -= 2) total = total * square + c[i];
    return total;
  };
  const Vector even_a = every_other(0, aa), odd_a = every_other(1, aa);
  const Vector even_b = every_other(0, bb), odd_b = every_other(1, bb);
  values[0] = c[0];
  values[1] = even_a + a * odd_a;
  values[2] = even_a - a * odd_a;
  values[3] = even_b + b * odd_b;
  values[4] = even_b - b * odd_b;
  values[5] = c[Terms - 1];
}

/// The transpose of evaluate().
template <int Terms>
MANTISSA_PORTABLE void gather_powers(const Vector* m, Vector* c) {
  const Vector of_a[2] = {m[1] + m[2], m[1] - m[2]}, of_b[2] = {m[3] + m[4], m[3] - m[4]};
  float power_a = 1, power_b = 1;
  for (int i = 0; i < Terms; ++i, power_a *= a, power_b *= b)
    c[i] = power_a * of_a[i % 2] + power_b * of_b[i % 2];
  c[0] += m[0];
  c[Terms - 1] += m[5];
}

MANTISSA_PORTABLE void weigh(const Vector* values, Vector* weighed) {
  constexpr float shares[6] = {share_of_0, share_of_a, share_of_a, share_of_b, share_of_b, 1};
  for (int i = 0; i < 6; ++i) weighed[i] = shares[i] * values[i];
}

template <int Kernel>
struct Filter {
  static constexpr int from = Kernel, to = 6;
  MANTISSA_PORTABLE static void apply(const Vector* g, Vector* u) {
    evaluate<from>(g, u);
    weigh(u, u);
  }
};

template <int Kernel>
struct Output {
  static constexpr int from = 6, to = 7 - Kernel;
  MANTISSA_PORTABLE static void apply(const Vector* m, Vector* y) { gather_powers<to>(m, y); }
};

// The transposes of the last two.

template <int Kernel>
struct OutputGradient {
  static constexpr int from = 7 - Kernel, to = 6;
  MANTISSA_PORTABLE static void apply(const Vector* y, Vector* m) { evaluate<from>(y, m); }
};

template <int Kernel>
struct FilterGradient {
  static constexpr int from = 6, to = Kernel;
  MANTISSA_PORTABLE static void apply(const Vector* u, Vector* g) {
    Vector weighed[from];
    weigh(u, weighed);
    gather_powers<to>(weighed, g);
  }
};

MANTISSA_PORTABLE int64_t slot_of(const WinogradRun& run, int64_t square) {
  return run.slots != nullptr ? run.slots[square] : square;
}

template <int Side>
MANTISSA_PORTABLE void load_column(const WinogradRun& run, int64_t place, int64_t offset, Vector* values) {
  const bool is_inside = place >= run.first && place < run.end;
  for (int row = 0; row < Side; ++row)
    values[row] = is_inside && run.sources[row] != nullptr ? load(run.sources[row] + offset) : Vector{};
}

// The processor cannot follow 36 streams, so on that side each access also fetches its place in the next run.

template <int Side>
MANTISSA_PORTABLE void store_row(const WinogradRun& run, float* target, const Vector* values) {
  for (int column = 0; column < Side; ++column, target += run.result_column) {
    store(target, values[column]);
    if (Side == 6) fetch(target + run.squares * run.result_square);
  }
}

template <class Step>
void transform(const WinogradRun run) {
  for (int64_t square = 0; square < run.squares; ++square) {
    const int64_t source = (Step::from == 6 ? slot_of(run, square) : square) * run.source_square;
    float* results = run.results + (Step::to == 6 ? slot_of(run, square) : square) * run.result_square;
    // Last channels first, so that lanes past an element's end land where a later store overwrites them.
    for (int64_t channel = (run.channels - 1) / lanes * lanes; channel >= 0; channel -= lanes) {
      Vector halfway[Step::to][Step::from], line[Step::from], result[Step::to];
      for (int column = 0; column < Step::from; ++column) {
        const int64_t offset = source + (column - run.first) * run.source_column + channel;
        load_column<Step::from>(run, square * run.advance + column, offset, line);
        for (int row = 0; Step::from == 6 && row < 6; ++row)
          fetch(run.sources[row] + offset + run.squares * run.source_square);
        Step::apply(line, result);
        for (int row = 0; row < Step::to; ++row) halfway[row][column] = result[row];
      }
      for (int row = 0; row < Step::to; ++row) {
        Step::apply(halfway[row], result);
        store_row<Step::to>(run, results + row * run.result_row + channel, result);
      }
    }
  }
}

/// Neighbouring squares of an input overlap, so each column of pixels is transformed once for all of them.
void transform_inputs(const WinogradRun run) {
  constexpr int side = Input::side, vectors = 32 / lanes;
  Vector columns[WinogradRun::most_places][side][vectors], line[side], result[side];
  const int64_t places = (run.squares - 1) * run.advance + side;
  for (int64_t channel = 0; channel < run.channels; channel += int64_t{vectors} * lanes) {
    const int64_t used = smaller(vectors, (run.channels - channel) / lanes);
    for (int64_t place = 0; place < places; ++place) {
      for (int64_t v = 0; v < used; ++v) {
        load_column<side>(run, place, (place - run.first) * run.source_column + channel + v * lanes, line);
        Input::apply(line, result);
        for (int row = 0; row < side; ++row) columns[place][row][v] = result[row];
      }
    }
    for (int row = 0; row < side; ++row) {
      for (int64_t square = 0; square < run.squares; ++square) {
        float* target =
            run.results + row * run.result_row + slot_of(run, square) * run.result_square + channel;
        for (int64_t v = 0; v < used; ++v, target += lanes) {
          for (int column = 0; column < side; ++column)
            line[column] = columns[square * run.advance + column][row][v];
          Input::apply(line, result);
          store_row<side>(run, target, result);
        }
      }
    }
  }
}

template <template <int> class Step>
void transform_for_kernel(const WinogradRun& run) {
  run.kernel == 3 ? transform<Step<3>>(run) : transform<Step<5>>(run);
}

void winograd(const WinogradRun& run) {
  switch (run.step) {
    case WinogradStep::input:
      return transform_inputs(run);
    case WinogradStep::filter:
      return transform_for_kernel<Filter>(run);
    case WinogradStep::output:
      return transform_for_kernel<Output>(run);
    case WinogradStep::output_gradient:
      return transform_for_kernel<OutputGradient>(run);
    case WinogradStep::filter_gradient:
      return transform_for_kernel<FilterGradient>(run);
  }
}

}  // namespace

void add_winograd_kernels(SimdKernels& table) { table.winograd = winograd; }

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
