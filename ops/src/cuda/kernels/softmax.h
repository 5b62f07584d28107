#pragma once

#include <cmath>

#include "cuda/launch/launch.h"
#include "cuda/views/row.h"
#include "normaliser.h"

// A team takes a row. Its later passes over the row find it in the cache.

namespace mantissa::ops::cuda {

/// e^x for x <= 0, as a term of a sum that has a term of 1. On a GPU its relative error grows with -x, but
/// the term shrinks faster, so the sum loses nothing.
MANTISSA_PORTABLE float small_exponential(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
  return result;
#else
  return math::exp(x);
#endif
}

/// In one pass: each part of the row has its own maximum, and the totals are rescaled where two parts meet.
/// No maximum is minus infinity, whose distance from a masked score would be NaN.
template <class Team, class View>
MANTISSA_PORTABLE Normaliser normalise(const Team& team, const View& scores, const Row<View>& row) {
  using Values = Pack<View::width>;
  const auto of_pack = [&](typename View::Index i) {
    const Values x = row.read(scores, i, -math::infinity);
    // A NaN is passed over here, and spoils the total.
    const float max =
        std::fmax(x.fold([](float a, float b) { return std::fmax(a, b); }), -math::largest_finite);
    return Normaliser{max,
                      Values::of([&](int lane) { return small_exponential(x[lane] - max); }).fold(Plus())};
  };
  const auto joined = [](const Normaliser& a, const Normaliser& b) {
    const float scale = small_exponential(-math::abs(a.max - b.max));
    return a.max > b.max ? Normaliser{a.max, a.total + b.total * scale}
                         : Normaliser{b.max, b.total + a.total * scale};
  };
  return team.reduce(row.first_pack(), row.end_pack(), Normaliser{-math::largest_finite, 0}, of_pack, joined);
}

template <class View>
struct Softmax {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  View input, result;
  Word<Index> length;
  Word<bool> gives_logs;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index index) const {
    const Row<View> row{index * length, length};
    const Normaliser normaliser = normalise(team, input, row);
    const float log_total = math::log(normaliser.total), share = 1 / normaliser.total;
    team.for_each(row.first_pack(), row.end_pack(), [&](Index i) {
      const Values x = row.read(input, i, 0);
      row.write(result, i,
                gives_logs
                    ? Values::of([&](int lane) { return (x[lane] - normaliser.max) - log_total; })
                    : Values::of([&](int lane) { return math::exp(x[lane] - normaliser.max) * share; }));
    });
  }
};

/// y (g - sum(g y)) for probabilities y, and g - e^y sum(g) for their logarithms.
template <class View>
struct SoftmaxBackward {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  View grad, output, result;
  Word<Index> length;
  Word<bool> of_logs;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index index) const {
    const Row<View> row{index * length, length};
    const auto terms = [&](Index i) {
      const Values g = row.read(grad, i, 0), y = of_logs ? Values::filled(1) : row.read(output, i, 0);
      return Values::of([&](int lane) { return g[lane] * y[lane]; }).fold(Plus());
    };
    const float total = team.reduce(row.first_pack(), row.end_pack(), 0.0F, terms, Plus());
    team.for_each(row.first_pack(), row.end_pack(), [&](Index i) {
      const Values g = row.read(grad, i, 0), y = row.read(output, i, 0);
      row.write(result, i,
                of_logs ? Values::of([&](int lane) { return g[lane] - math::exp(y[lane]) * total; })
                        : Values::of([&](int lane) { return y[lane] * (g[lane] - total); }));
    });
  }
};

MANTISSA_LAUNCHES_UNMIXED(Teams, Softmax)
MANTISSA_LAUNCHES_UNMIXED(Teams, SoftmaxBackward)

}  // namespace mantissa::ops::cuda
